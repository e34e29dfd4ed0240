"""Telling a hung process by its heartbeats."""

_BUILD_SECONDS = 60.0  # building an env may take longer than a short --timeout


class Watchdog:
    def __init__(self, timeout: float, heartbeats: int = 0) -> None:
        self.silence = 0.0
        self._timeout, self._heartbeats = timeout, heartbeats

    def check(self, heartbeats: int, elapsed: float, busy: bool, building: bool) -> str | None:
        """What to say of the process, if it hangs. Only a `busy` one owes heartbeats."""
        if heartbeats != self._heartbeats:
            self._heartbeats, self.silence = heartbeats, 0.0
        elif busy:
            self.silence += elapsed
        allowed = max(self._timeout, _BUILD_SECONDS) if building else self._timeout
        return f"made no progress for {allowed:g} s (--timeout)" if self.silence > allowed else None
