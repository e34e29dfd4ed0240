"""SIGINT, SIGTERM and SIGHUP as a request to stop, noted now and acted on at a safe point."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from a3c import system
from a3c.errors import Interrupted

# `timeout` and `make` deliver one signal twice, which is no second Ctrl-C.
_ECHO_SECONDS = 0.2


class StopSignals:
    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0
        self._raise_at_once = False

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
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
        """For code that steps envs in this process, and so may never come to a safe point."""
        self._raise_at_once = True
        try:
            yield
        finally:
            self._raise_at_once = False

    def defer(self) -> None:
        """From now on only a second Ctrl-C interrupts."""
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
    """For work that has nothing to save, but envs to close."""
    signals = StopSignals()
    with signals.caught(), signals.raising():
        yield
    if signals.received:  # an env swallowed it
        raise Interrupted(signals.received)
