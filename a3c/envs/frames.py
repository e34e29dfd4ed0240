"""How Atari screens become observations. The same on every back end and in a loaded policy."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class FrameFormat:
    top: int
    bottom: int
    height: int
    width: int
    stack: int
    colour: bool  # only rl_a3c_pytorch's network resizes before it drops the colour

    @property
    def channels(self) -> int:
        """Of one frame."""
        return 3 if self.colour else 1

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels * self.stack

    def shrink(self, screen: np.ndarray, previous: np.ndarray | None = None) -> np.ndarray:
        """Crop and resize; take the maximum with the previous screen, since sprites flicker."""
        frame = screen[self.top : self.bottom]
        if previous is not None:
            frame = cv2.max(frame, previous[self.top : self.bottom])
        # OpenCV vectorises area resizing only for a factor of two, so two halvings beat one pass.
        if frame.shape[:2] == (4 * self.height, 4 * self.width):
            frame = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        frame = cv2.resize(frame, (self.width, self.height), interpolation=cv2.INTER_AREA)
        return frame.reshape(self.height, self.width, self.channels)

    def start(self, stack: np.ndarray, frame: np.ndarray) -> None:
        stack[...] = np.tile(frame, self.stack)

    def push(self, stack: np.ndarray, frame: np.ndarray) -> None:
        """Make `frame` the last channels of a contiguous stack, dropping the first."""
        # One flat shift moves every pixel's channels; what spills over is overwritten next.
        flat = stack.reshape(-1)
        flat[: -self.channels] = flat[self.channels :]
        stack[..., -self.channels :] = frame
