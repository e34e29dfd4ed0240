"""Calling a batch's envs side by side, for those that wait on something outside."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from a3c import system

T = TypeVar("T")

_MAX_THREADS = 256
_SLOW_CALL = 2e-4  # seconds; handing a call to a thread costs a tenth of that
_EVIDENCE = 0.1  # seconds of slow calls before judging them


class _WaitMeter:
    """Tells calls that wait from those that compute, even where cores are overbooked."""

    def __init__(self) -> None:
        self._seconds = self._busy = 0.0
        self._calls = self._sleeps = 0

    def run(self, work: Callable[[], T], calls: int) -> T:
        wall, cpu, sleeps = time.perf_counter(), time.process_time(), system.times_slept()
        result = work()
        self._seconds += time.perf_counter() - wall
        self._busy += time.process_time() - cpu
        self._sleeps += calls if sleeps is None else (system.times_slept() or 0) - sleeps
        self._calls += calls
        return result

    @property
    def is_full(self) -> bool:
        return self._seconds >= _EVIDENCE

    @property
    def waits(self) -> bool:
        is_slow = self._seconds > max(_EVIDENCE, _SLOW_CALL * self._calls)
        return is_slow and self._busy < self._seconds / 2 and 2 * self._sleeps >= self._calls


class EnvThreads:
    """Env i always has the same thread, and env 0 has the caller's.

    With no `count`, calls start in the caller's thread, and spread out once they are seen to wait.
    Some objects, such as an SQLite connection, serve only the thread that made them. An env whose
    error says so goes back to that thread for good.
    """

    def __init__(self, size: int, count: int | None) -> None:
        self._size, self._count = size, min(count or _MAX_THREADS, size)
        self._adapts = count is None and size > 1
        self.in_use = count is not None and self._count > 1
        self._inboxes: dict[int, SimpleQueue[Callable[[], None] | None]] = {}
        self._homes = [0] * size  # where each env was built
        self._pinned: set[int] = set()
        self._meter, self._was_slow = _WaitMeter(), True

    def build(self, make: Callable[[int], None]) -> None:
        """The first is made alone, so that it loads whatever they all need."""
        meter = _WaitMeter()
        meter.run(lambda: make(0), 1)
        chosen, self.in_use = self.in_use, self.in_use or (self._adapts and meter.waits)
        try:
            self._spread(make, range(1, self._size))
        finally:
            self._homes = [self._place(i) for i in range(self._size)]
            # An env that is half built when a signal comes could not be closed.
            self._round(lambda place: None, {place: place for place in self._inboxes})
        self.in_use = chosen

    def map(self, call: Callable[[int], T], index: Sequence[int]) -> list[T]:
        if self.in_use or not self._adapts:
            return self._spread(call, index)
        started = time.perf_counter()
        if self._was_slow:
            results = self._meter.run(lambda: self._spread(call, index), len(index))
            if self._meter.is_full:
                self.in_use, self._meter = self._meter.waits, _WaitMeter()
        else:
            results = self._spread(call, index)
        self._was_slow = time.perf_counter() - started > _SLOW_CALL * self._size
        return results

    def finish(self, call: Callable[[int], None], index: Sequence[int]) -> None:
        """A last call to each env, in the thread that built it. One's error spares no other.

        If the first is slow, the rest go side by side, and any that then raises goes back.
        """
        try:
            started, homes = time.perf_counter(), {i: self._homes[i] for i in index}
            outcomes = self._round(call, {i: homes.pop(i) for i in index[:1]})
            if self._adapts and time.perf_counter() - started > _EVIDENCE / 2:
                moved = self._round(call, {i: home or i for i, home in homes.items()})
                outcomes |= moved
                homes = {i: x for i, x in homes.items() if not x and isinstance(moved[i], _Raised)}
            for outcome in (outcomes | self._round(call, homes)).values():
                if isinstance(outcome, _Raised):
                    raise outcome.error
        finally:
            while self._inboxes:
                self._inboxes.popitem()[1].put(None)

    def _place(self, i: int) -> int:
        if i in self._pinned:
            return self._homes[i]
        return i % self._count if self.in_use else 0

    def _spread(self, call: Callable[[int], T], index: Sequence[int]) -> list[T]:
        if not self.in_use and not self._inboxes:
            return [call(i) for i in index]
        places = {i: self._place(i) for i in index}
        outcomes = self._round(call, places)
        for i, place in places.items():
            is_away = place != self._homes[i]
            if is_away and isinstance(outcomes[i], _Raised) and outcomes[i].blames_thread:
                self._pinned.add(i)
                outcomes |= self._round(call, {i: self._homes[i]})
            if isinstance(outcomes[i], _Raised):
                raise outcomes[i].error
        return [outcomes[i] for i in index]

    def _round(self, call: Callable[[int], Any], places: dict[int, int]) -> dict[int, Any]:
        replies: SimpleQueue[tuple[int, Any]] = SimpleQueue()

        def attempt(i: int, caught: type[BaseException] = BaseException) -> None:
            try:
                replies.put((i, call(i)))
            except caught as error:
                replies.put((i, _Raised(error)))

        for i, place in places.items():
            if place:
                self._inbox(place).put(partial(attempt, i))
        for i, place in places.items():
            if not place:
                attempt(i, Exception)  # a signal ends the round at once
        return dict(replies.get() for _ in places)

    def _inbox(self, place: int) -> SimpleQueue[Callable[[], None] | None]:
        if place not in self._inboxes:
            inbox = self._inboxes[place] = SimpleQueue()

            def serve() -> None:
                while task := inbox.get():
                    task()

            # A daemon, unlike an executor's thread, lets the process end when an env hangs.
            threading.Thread(target=serve, name=f"env {place}", daemon=True).start()
        return self._inboxes[place]


class _Raised(NamedTuple):
    error: BaseException

    @property
    def blames_thread(self) -> bool:
        """As sqlite3, signal and asyncio do; each has its own kind of exception."""
        return "thread" in str(self.error).lower()
