"""Counts and flags in shared memory. Each cell has one writer, so none needs a lock."""

import enum

from a3c.shared.memory import SharedBlock

_STEPS, _EPISODES, _HEARTBEATS, _STAGE = range(4)


class Stage(enum.IntEnum):
    """How far a child process has come in its life."""

    STARTING = 0
    BUILDING = 1
    READY = 2
    CLOSING = 3


class _Flag:
    """A number that the main process writes and every process reads."""

    def __init__(self, place: int) -> None:
        self._place = place

    def __get__(self, counters: "Counters", owner: type) -> int:
        return int(counters._block["flags"][self._place])

    def __set__(self, counters: "Counters", value: int) -> None:
        counters._block["flags"][self._place] = value


class Counters:
    """The run's flags, and a row of counts for each process."""

    stopped = _Flag(0)  # 1 once training is to end
    wanted_round = _Flag(1)  # the number of the round of a test; a tester abandons any other
    resting = _Flag(2)  # how many workers, from the first, leave their cores to the testers
    env_calls = _Flag(3)  # how many calls to the envs the callback has made
    patience = _Flag(4)  # the seconds that a tester waits for an episode to end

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
        return sum(self._block["rows"][:, _STEPS].tolist())

    @property
    def episodes(self) -> int:
        return sum(self._block["rows"][:, _EPISODES].tolist())

    def heartbeat(self, process: int) -> None:
        self._block["rows"][process, _HEARTBEATS] += 1

    def heartbeats(self, process: int) -> int:
        return int(self._block["rows"][process, _HEARTBEATS])

    def set_stage(self, process: int, stage: Stage) -> None:
        self._block["rows"][process, _STAGE] = stage

    def stage(self, process: int) -> Stage:
        return Stage(self._block["rows"][process, _STAGE])
