"""Preparing an env's frames for a video or window, with the policy's outputs beside them."""

import cv2
import numpy as np

from a3c.policy.network import Insight
from a3c.reporting import text

_MIN_HEIGHT = 400
_PANEL_WIDTH = 260
_MARGIN = 14
_MAX_BARS = 20
_BACKGROUND, _TRACK, _DIM, _TEXT = (24, 26, 31), (48, 52, 61), (150, 156, 168), (235, 238, 242)
_BAR, _TOP_BAR = (86, 140, 214), (255, 184, 76)


def enlarged(frame: np.ndarray) -> np.ndarray:
    """Enlarge a small frame by a whole factor, and crop it to even sides, as codecs require."""
    factor = -(-_MIN_HEIGHT // max(frame.shape[:2]))
    frame = cv2.resize(frame, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    height, width = frame.shape[:2]
    return np.ascontiguousarray(frame[: height // 2 * 2, : width // 2 * 2])


def with_policy(
    frame: np.ndarray, insight: Insight, names: list[str] | None, score: float
) -> np.ndarray:
    """Return the frame with a panel on its right: the score, the value and a bar for each action.

    Args:
        frame: RGB, uint8 [height, width, 3].
        insight: the network's outputs for this step.
        names: of the actions. Without them, the bars are numbered.
        score: the episode's return so far.
    """
    panel = np.full((len(frame), _PANEL_WIDTH, 3), _BACKGROUND, np.uint8)

    def write(words: str, x: int, y: int, colour: tuple[int, int, int], size: float = 0.5) -> None:
        cv2.putText(panel, words, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)

    value = None if insight.value is None else float(insight.value)
    for y, label, number in ((30, "score", score), (56, "value", value)):
        write(label, _MARGIN, y, _DIM)
        write(text.score(number), 76, y, _TEXT, 0.6)
    write(insight.caption, _MARGIN, 92, _DIM)

    bars = insight.bars.cpu().numpy()
    shown = np.sort(np.argsort(-np.abs(bars))[:_MAX_BARS])
    labels = names or [str(i) for i in range(len(bars))]
    left, right = min(_MARGIN + 12 + 7 * max(map(len, labels)), 120), _PANEL_WIDTH - 52
    signed = insight.caption != "probability"
    origin = (left + right) // 2 if signed else left
    pixels_per_unit = (right - origin) / max(np.abs(bars).max(), 1)
    row_height = min((len(frame) - 112) // len(shown), 28)
    for place, i in enumerate(shown):
        top = 104 + place * row_height
        bottom, baseline = top + max(row_height * 2 // 3, 2), top + row_height // 3 + 4
        chosen = i == bars.argmax() and "action" not in insight.caption
        end = origin + round(float(bars[i] * pixels_per_unit))
        cv2.rectangle(panel, (left, top), (right, bottom), _TRACK, cv2.FILLED)
        cv2.rectangle(panel, (origin, top), (end, bottom), _TOP_BAR if chosen else _BAR, cv2.FILLED)
        write(labels[i], _MARGIN, baseline, _TEXT, 0.4)
        write(f"{bars[i]:.2f}", right + 8, baseline, _DIM, 0.4)
    return np.hstack([frame, panel])
