"""Dealing each round of a test out among the testers."""

import math

from a3c.runtime.monitoring.monitor import Monitor
from a3c.runtime.processes.jobs import Played, Round
from a3c.runtime.processes.supervised import Supervised
from a3c.shared.counters import Stage

_MAX_WAITING = 4  # snapshots of the grid; beyond that, training waits for the tester


class Rounds:
    def __init__(self, monitor: Monitor, testers: list[Supervised]) -> None:
        self._monitor, self._counters, self._testers = monitor, monitor.counters, testers
        self._number = 0
        self._results: list[Played] = []

    @property
    def is_playing(self) -> bool:
        return self._counters.wanted_round != 0

    def begin_test(self) -> None:
        """If one is due. A snapshot that waited for a tester's envs would grow old."""
        ready = self._monitor.stop_reason or any(x.stage == Stage.READY for x in self._testers)
        if ready and not self.is_playing:
            self._deal(self._monitor.begin_test())

    def _deal(self, games: int) -> None:
        if not games:
            return
        self._number += 1
        self._results, self._counters.wanted_round = [], self._number
        # A batch of games costs less, but several testers finish sooner.
        hurried = self._monitor.evaluations.is_urgent or self._monitor.stop_reason
        needed = math.ceil(games / self._testers[0].work.plan.episodes_per_tester)
        ready_first = sorted(self._testers, key=lambda tester: tester.stage != Stage.READY)
        chosen = ready_first[: None if hurried else needed]
        for place, tester in enumerate(chosen):
            tester.episodes_owed = len(range(place, games, len(chosen)))
            self.ask(tester)

    def ask(self, tester: Supervised) -> None:
        if tester.episodes_owed:
            tester.send(Round(self._number, tester.episodes_owed))

    def take(self, tester: Supervised, result: Played) -> None:
        if result.number != self._counters.wanted_round:
            return
        tester.episodes_owed = 0
        self._results.append(result)
        if result.games is None or not any(x.episodes_owed for x in self._testers):
            self.drop()
            shares, seconds = [x.games for x in self._results], [x.seconds for x in self._results]
            self._deal(self._monitor.end_round(shares, sum(seconds)))

    def drop(self) -> None:
        self._counters.wanted_round = 0
        for tester in self._testers:
            tester.episodes_owed = 0

    def workers_to_rest(self, trainers: int, spare_cores: int) -> int:
        """They leave their cores to an urgent test that is long enough to be shared."""
        evaluations = self._monitor.evaluations
        if len(evaluations.waiting) > _MAX_WAITING:
            return trainers
        if not evaluations.is_urgent or len(self._testers) < 2:
            return 0
        # A hung tester must not hold up the training.
        busy = [x for x in self._testers if x.episodes_owed and x.stage == Stage.READY]
        return max(sum(x.watchdog.silence < 1 for x in busy) - spare_cores, 0)
