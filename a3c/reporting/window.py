"""A window that shows pictures at the game's own speed. Escape or Q closes it."""

import os
import time
from typing import Any

import numpy as np

from a3c.errors import BadInput


class WindowClosed(Exception):
    pass


class Window:
    def __init__(self, title: str, fps: float) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        self._pygame: Any = pygame
        self._pause, self._due = 1 / fps, 0.0
        self._surface: Any = None
        try:
            pygame.display.init()
            # With no display SDL falls back to drawing where nobody can see it.
            unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        except pygame.error:
            unseen = True
        if unseen:
            raise BadInput(
                "there is no display for --render; record with --video game.webm instead"
            )
        pygame.display.set_caption(title)

    def __enter__(self) -> "Window":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pygame.display.quit()

    def show(self, picture: np.ndarray) -> None:
        pygame, size = self._pygame, (picture.shape[1], picture.shape[0])
        if self._surface is None:
            self._surface = pygame.display.set_mode(size, pygame.SCALED | pygame.RESIZABLE)
        for event in pygame.event.get():
            leaves = event.type == pygame.KEYDOWN and event.key in (pygame.K_ESCAPE, pygame.K_q)
            if leaves or event.type == pygame.QUIT:
                raise WindowClosed
        self._surface.blit(pygame.image.frombuffer(picture.tobytes(), size, "RGB"), (0, 0))
        self._due = max(self._due + self._pause, time.monotonic())
        time.sleep(max(self._due - time.monotonic(), 0))
        pygame.display.flip()
