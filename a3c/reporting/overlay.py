"""The picture of a game, with what the policy thinks drawn beside it."""

import cv2
import numpy as np

from a3c.policy.network import Insight
from a3c.reporting import text

_MIN_HEIGHT = 400
_PANEL_WIDTH = 260
_MARGIN = 14
_MAX_BARS = 20
_BACKGROUND, _TRACK, _DIM, _INK = (24, 26, 31), (48, 52, 61), (150, 156, 168), (235, 238, 242)
_BAR, _TOP_BAR = (86, 140, 214), (255, 184, 76)


def enlarged(picture: np.ndarray) -> np.ndarray:
    """Small screens by a whole factor, and always to even sides, which video codecs need."""
    factor = -(-_MIN_HEIGHT // max(picture.shape[:2]))
    picture = cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    height, width = picture.shape[:2]
    return np.ascontiguousarray(picture[: height // 2 * 2, : width // 2 * 2])


def with_policy(
    picture: np.ndarray, insight: Insight, names: list[str] | None, score: float
) -> np.ndarray:
    panel = np.full((len(picture), _PANEL_WIDTH, 3), _BACKGROUND, np.uint8)

    def write(words: str, x: int, y: int, colour: tuple[int, int, int], size: float = 0.5) -> None:
        cv2.putText(panel, words, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)

    value = None if insight.value is None else float(insight.value)
    for y, label, number in ((30, "score", score), (56, "value", value)):
        write(label, _MARGIN, y, _DIM)
        write(text.score(number), 76, y, _INK, 0.6)
    write(insight.caption, _MARGIN, 92, _DIM)

    bars = insight.bars.cpu().numpy()
    shown = np.sort(np.argsort(-np.abs(bars))[:_MAX_BARS])
    labels = names or [str(i) for i in range(len(bars))]
    left, right = min(_MARGIN + 12 + 7 * max(map(len, labels)), 120), _PANEL_WIDTH - 52
    signed = insight.caption != "probability"
    origin = (left + right) // 2 if signed else left
    pixels_per_unit = (right - origin) / max(np.abs(bars).max(), 1)
    pitch = min((len(picture) - 112) // len(shown), 28)
    for place, i in enumerate(shown):
        top = 104 + place * pitch
        bottom, baseline = top + max(pitch * 2 // 3, 2), top + pitch // 3 + 4
        chosen = i == bars.argmax() and "action" not in insight.caption
        end = origin + round(float(bars[i] * pixels_per_unit))
        cv2.rectangle(panel, (left, top), (right, bottom), _TRACK, cv2.FILLED)
        cv2.rectangle(panel, (origin, top), (end, bottom), _TOP_BAR if chosen else _BAR, cv2.FILLED)
        write(labels[i], _MARGIN, baseline, _INK, 0.4)
        write(f"{bars[i]:.2f}", right + 8, baseline, _DIM, 0.4)
    return np.hstack([picture, panel])
