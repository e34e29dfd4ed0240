"""A window that shows frames at the env's own speed."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np

from a3c.errors import BadInput
from a3c.reporting.video import FrameSink


class WindowClosed(Exception):
    """The user closed the window, or pressed Escape or Q."""


@contextlib.contextmanager
def open_window(title: str, fps: float, size: tuple[int, int]) -> Iterator[FrameSink]:
    """Yield a function that shows a frame, or raises `WindowClosed`. `size` is (width, height)."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    with contextlib.suppress(pygame.error):
        pygame.display.init()
    # With no display, SDL may fall back to a driver that shows nothing.
    if not pygame.display.get_init() or pygame.display.get_driver() in ("offscreen", "dummy"):
        raise BadInput("there is no display for --render; record with --video out.webm instead")
    pygame.display.set_caption(title)
    surface = pygame.display.set_mode(size, pygame.SCALED | pygame.RESIZABLE)
    clock = pygame.time.Clock()

    def show(frame: np.ndarray) -> None:
        for event in pygame.event.get():
            quit_key = event.type == pygame.KEYDOWN and event.key in (pygame.K_ESCAPE, pygame.K_q)
            if quit_key or event.type == pygame.QUIT:
                raise WindowClosed
        surface.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
        clock.tick(fps)
        pygame.display.flip()

    try:
        yield show
    finally:
        pygame.display.quit()
