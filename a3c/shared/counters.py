"""Counts and flags that all processes see. Each cell has one writer."""

from a3c.shared.memory import SharedBlock

_STEPS, _EPISODES, _HEARTBEATS = range(3)
_STOP, _WANTED_TEST, _RESTING = range(3)


class Counters:
    def __init__(self, processes: int, steps: int = 0, episodes: int = 0) -> None:
        # A row fills a cache line, so writers do not slow each other.
        self._block = SharedBlock({"rows": ((processes, 8), "int64"), "flags": ((3,), "int64")})
        self.add(0, steps, episodes)

    def add(self, process: int, steps: int, episodes: int) -> None:
        row = self._block["rows"][process]
        row[_STEPS] += steps
        row[_EPISODES] += episodes

    @property
    def steps(self) -> int:
        return int(self._block["rows"][:, _STEPS].sum())

    @property
    def episodes(self) -> int:
        return int(self._block["rows"][:, _EPISODES].sum())

    def heartbeat(self, process: int) -> None:
        self._block["rows"][process, _HEARTBEATS] += 1

    def heartbeats(self, process: int) -> int:
        return int(self._block["rows"][process, _HEARTBEATS])

    def stop(self) -> None:
        self._block["flags"][_STOP] = 1

    @property
    def stopped(self) -> bool:
        return bool(self._block["flags"][_STOP])

    @property
    def wanted_test(self) -> int:
        """The number of the evaluation that is still wanted; the tester drops any other."""
        return int(self._block["flags"][_WANTED_TEST])

    @wanted_test.setter
    def wanted_test(self, number: int) -> None:
        self._block["flags"][_WANTED_TEST] = number

    @property
    def resting(self) -> int:
        """How many workers, from the first, should leave their cores to the testers."""
        return int(self._block["flags"][_RESTING])

    @resting.setter
    def resting(self, workers: int) -> None:
        self._block["flags"][_RESTING] = workers
