"""Training time. It leaves out building the envs, and any time that the process was stopped."""

import threading
import time

_TICK = 0.1
_PAUSE = 1.0  # a gap this long between two ticks means that the process did not run


class Clock:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._running = seconds, False
        self._wall, self._cpu = time.monotonic(), time.process_time()
        self._lock, self._ended = threading.Lock(), threading.Event()
        # A thread of its own tells a stopped process from one that waits for a slow env.
        threading.Thread(target=self._tick, daemon=True).start()

    def _tick(self) -> None:
        while not self._ended.wait(_TICK):
            self.read()
            self._cpu = time.process_time()  # a system call, too slow for every read

    def read(self) -> float:
        with self._lock:
            wall = time.monotonic()
            gap, self._wall = wall - self._wall, wall
            if gap >= _PAUSE:
                # A call into C can also hold the thread up, but it uses the CPU meanwhile.
                gap = min(gap, time.process_time() - self._cpu + _TICK)
            if self._running:
                self._seconds += gap
            return self._seconds

    def set_running(self, running: bool) -> None:
        if running != self._running:
            self.read()
            self._running = running and not self.has_ended

    @property
    def is_running(self) -> bool:
        return self._running

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def end(self) -> None:
        self.set_running(False)
        self._ended.set()
