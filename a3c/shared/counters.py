"""Counts and flags that all processes see. Each cell has one writer."""

import enum

from a3c.shared.memory import SharedBlock

_STEPS, _EPISODES, _HEARTBEATS, _STAGE, _TEST_STEPS = range(5)
_STOP, _WANTED_ROUND, _RESTING, _ENV_CALLS, _PATIENCE = range(5)


class Stage(enum.IntEnum):
    """Of a process's life."""

    STARTING = 0
    BUILDING = 1
    READY = 2
    CLOSING = 3


class _Flag:
    """A number that the main process writes."""

    def __init__(self, place: int) -> None:
        self._place = place

    def __get__(self, counters: "Counters", owner: type) -> int:
        return int(counters._block["flags"][self._place])

    def __set__(self, counters: "Counters", value: int) -> None:
        counters._block["flags"][self._place] = value


class Counters:
    wanted_round = _Flag(_WANTED_ROUND)  # of test games; a tester drops any other
    resting = _Flag(_RESTING)  # workers, from the first, that leave their cores to the testers
    env_calls = _Flag(_ENV_CALLS)  # that the callback has made
    patience = _Flag(_PATIENCE)  # seconds that a tester waits for a game to end

    def __init__(self, processes: int, steps: int = 0, episodes: int = 0) -> None:
        # A row fills a cache line, so writers do not slow each other.
        self._block = SharedBlock({"rows": ((processes, 8), "int64"), "flags": ((5,), "int64")})
        self.add(0, steps, episodes)
        self.patience = 2**62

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

    def set_stage(self, process: int, stage: Stage) -> None:
        self._block["rows"][process, _STAGE] = stage

    def stage(self, process: int) -> Stage:
        return Stage(self._block["rows"][process, _STAGE])

    def count_test_step(self, process: int) -> None:
        self._block["rows"][process, _TEST_STEPS] += 1

    @property
    def test_steps(self) -> int:
        """Of the testers' batches."""
        return int(self._block["rows"][:, _TEST_STEPS].sum())

    def stop(self) -> None:
        self._block["flags"][_STOP] = 1

    @property
    def stopped(self) -> bool:
        return bool(self._block["flags"][_STOP])
