"""Turns SIGINT, SIGTERM and SIGHUP into a request to stop at the next safe point."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from a3c import system
from a3c.errors import Interrupted

# `timeout` and `make` deliver one signal twice. A repeat this soon is not a second Ctrl-C.
_ECHO_SECONDS = 0.2


class StopSignals:
    """Records the first stop signal in `received`. A second Ctrl-C raises `Interrupted`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0
        self._raise_at_once = False

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        """Handle the signals within the block. Python allows this only in the main thread."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = {n: signal.signal(n, self._handle) for n in system.stop_signals()}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def raising(self) -> Iterator[None]:
        """Raise on the first signal too. An env stepped in this process may never return."""
        self._raise_at_once = True
        try:
            yield
        finally:
            self._raise_at_once = False

    def defer(self) -> None:
        """End `raising` early, so that only a second Ctrl-C raises."""
        self._raise_at_once = False

    def _handle(self, number: int, frame: Any) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
            if self._raise_at_once:
                raise Interrupted(number)
        elif number == signal.SIGINT and time.monotonic() - self._received_at > _ECHO_SECONDS:
            raise Interrupted(number)


@contextlib.contextmanager
def as_exceptions() -> Iterator[None]:
    """Raise `Interrupted` on any stop signal. For work with envs to close and nothing to save."""
    signals = StopSignals()
    with signals.caught(), signals.raising():
        yield
    if signals.received:  # an env caught the exception
        raise Interrupted(signals.received)
