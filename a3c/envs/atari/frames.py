"""How Atari screens become observations. The same on every back end and in a loaded policy."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class FrameFormat:
    """Rows `top` to `bottom` of a screen are resized to a frame; `stack` frames are observed."""

    top: int
    bottom: int
    height: int
    width: int
    stack: int
    colour: bool

    @property
    def channels(self) -> int:
        """The number of channels in one frame."""
        return 3 if self.colour else 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one observation."""
        return self.height, self.width, self.channels * self.stack

    def shrink(self, screens: np.ndarray, previous: np.ndarray | None = None) -> np.ndarray:
        """Crop and resize a batch of screens.

        Args:
            screens: uint8, [N, rows, 160] if grey or [N, rows, 160, 3] if RGB.
            previous: The screens one frame earlier. Sprites flicker, so the maximum is used.

        Returns:
            uint8 frames, [N, height, width, channels].
        """
        frames = screens[:, self.top : self.bottom]
        if previous is not None:
            frames = np.maximum(frames, previous[:, self.top : self.bottom])
        count, rows, columns = frames.shape[:3]
        if (rows, columns) == (4 * self.height, 4 * self.width):
            # OpenCV vectorises area resizing only for a factor of two, so halve twice. No pixel
            # straddles two screens, so the batch can pass as one tall image.
            small = frames.reshape(count * rows, *frames.shape[2:])
            for _ in range(2):
                small = cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        else:
            size = self.width, self.height
            small = np.stack([cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in frames])
        return small.reshape(count, self.height, self.width, self.channels)

    def start(self, stack: np.ndarray, frame: np.ndarray) -> None:
        """Fill a stack with copies of an episode's first frame."""
        stack[...] = np.tile(frame, self.stack)
