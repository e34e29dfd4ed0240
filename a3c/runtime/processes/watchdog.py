"""Detects a hung process: one whose heartbeat counter has stopped rising."""

_BUILD_SECONDS = 60.0  # building an env may take longer than a short --timeout


class Watchdog:
    """Tracks one process. `silence` is the time for which it has been busy with no heartbeat."""

    def __init__(self, timeout: float, heartbeats: int = 0) -> None:
        self.silence = 0.0
        self._timeout, self._heartbeats, self._building = timeout, heartbeats, True

    def check(self, heartbeats: int, elapsed: float, busy: bool, building: bool) -> str | None:
        """Return a description of the hang, or None if the process is not hung.

        Args:
            heartbeats: the process's heartbeat counter.
            elapsed: seconds since the last check.
            busy: whether it has work to do. An idle process needs no heartbeats.
            building: whether it is still building its envs. To finish that is progress too, so
                a slow start is never held against the shorter timeout that follows.
        """
        if heartbeats != self._heartbeats or building != self._building:
            self._heartbeats, self._building, self.silence = heartbeats, building, 0.0
        elif busy:
            self.silence += elapsed
        allowed = max(self._timeout, _BUILD_SECONDS) if building else self._timeout
        return f"made no progress for {allowed:g} s (--timeout)" if self.silence > allowed else None
