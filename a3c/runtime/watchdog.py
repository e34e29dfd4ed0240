"""Telling a hung process by its heartbeats."""


class Watchdog:
    def __init__(self, timeout: float, heartbeats: int = 0, start_up: float = 0.0) -> None:
        """The first heartbeat may take `start_up` seconds, if that is longer than `timeout`."""
        self.silence = min(timeout - start_up, 0.0)
        self._timeout, self._heartbeats = timeout, heartbeats

    def check(self, heartbeats: int, elapsed: float, busy: bool) -> str | None:
        """What to say of the process, if it hangs. Only a `busy` one owes heartbeats."""
        if heartbeats != self._heartbeats:
            self._heartbeats, self.silence = heartbeats, 0.0
        elif busy:
            self.silence += elapsed
        if self.silence > self._timeout:
            return f"made no progress for {self._timeout:g} s (--timeout)"
        return None
