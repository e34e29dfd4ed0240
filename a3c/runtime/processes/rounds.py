"""Sharing each round of a test among the tester processes."""

import math

from a3c.experience.episodes import Played, Round
from a3c.runtime.monitoring.monitor import Monitor
from a3c.runtime.processes.jobs import Numbered
from a3c.runtime.processes.supervised import Supervised
from a3c.shared.counters import Stage

_MAX_WAITING = 4  # with more snapshots of the grid untested, training waits for the tester


class Rounds:
    def __init__(self, monitor: Monitor, testers: list[Supervised]) -> None:
        self._monitor, self._counters, self._testers = monitor, monitor.counters, testers
        self._number = 0
        self._shares: dict[Supervised, Round] = {}
        self._results: dict[Supervised, Played] = {}

    @property
    def is_playing(self) -> bool:
        return self._counters.wanted_round != 0

    def begin_test(self) -> None:
        """Begin one if it is due and a tester is ready, since a waiting snapshot would grow old."""
        ready = self._monitor.stop_reason or any(x.stage == Stage.READY for x in self._testers)
        if ready and not self.is_playing:
            self._deal(self._monitor.begin_test())

    def _deal(self, round: Round | None) -> None:
        if not round:
            return
        self._number += 1
        self._results, self._counters.wanted_round = {}, self._number
        # One tester's batch costs less, but several testers finish sooner.
        hurried = self._monitor.testing.evaluations.is_confirming or self._monitor.stop_reason
        each = 1 if hurried else self._testers[0].work.plan.envs_per_tester
        ready_first = sorted(self._testers, key=lambda tester: tester.stage != Stage.READY)
        chosen = ready_first[: math.ceil(len(round.seeds) / each)]
        self._shares = {tester: round.share(i, len(chosen)) for i, tester in enumerate(chosen)}
        for tester, share in self._shares.items():
            tester.episodes_owed = len(share.seeds)
            self.ask(tester)

    def ask(self, tester: Supervised) -> None:
        """Send a tester its share, if it owes one. A restarted tester is asked again."""
        if tester.episodes_owed:
            tester.send(Numbered(self._number, self._shares[tester]))

    def take(self, tester: Supervised, result: Numbered) -> None:
        """Take a tester's result, and begin the next round if it was the last."""
        if result.number != self._counters.wanted_round:
            return
        tester.episodes_owed, self._results[tester] = 0, result.content
        if result.content.episodes is None or len(self._results) == len(self._shares):
            self.drop()
            shares = [self._results[x] for x in self._shares if x in self._results]
            self._deal(self._monitor.end_round(shares))

    def drop(self) -> None:
        """Make the testers abandon the round."""
        self._counters.wanted_round = 0
        for tester in self._testers:
            tester.episodes_owed = 0

    def workers_to_rest(self, trainers: int, spare_cores: int) -> int:
        """Return how many workers should pause, to leave their cores to the testers."""
        if len(self._monitor.testing.waiting) > _MAX_WAITING:
            return trainers
        # A test that may end the run is worth more than the steps that it displaces.
        if not self._monitor.testing.evaluations.is_confirming or len(self._testers) < 2:
            return 0
        # A hung tester must not hold up the training.
        busy = [x for x in self._testers if x.episodes_owed and x.stage == Stage.READY]
        return max(sum(x.watchdog.silence < 1 for x in busy) - spare_cores, 0)
