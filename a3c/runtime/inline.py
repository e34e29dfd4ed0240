"""Training with no child processes: the single-process mode, and each MPI rank.

Between rollouts the ranks tell rank 0 their news. Rank 0 alone has a monitor; it decides
whether to stop or to evaluate, and all follow, so they never disagree on a collective.
"""

import time
from typing import NamedTuple

from a3c.experience.report import Report
from a3c.runtime.monitor import Monitor
from a3c.runtime.plan import Plan
from a3c.runtime.signals import StopSignals
from a3c.runtime.tester import Tester
from a3c.runtime.worker import Link, process_seed
from a3c.shared.model import SharedModel
from a3c.shared.parameters import Team


class _News(NamedTuple):
    steps: int
    episodes: int
    report: Report
    signal: int | None


class _Order(NamedTuple):
    steps: int
    test_games: int
    stop_reason: str | None
    signal: int | None


class _Abandoned(Exception):
    pass


class InlineLink(Link):
    def __init__(
        self,
        plan: Plan,
        model: SharedModel,
        monitor: Monitor | None,
        team: Team,
        signals: StopSignals,
    ) -> None:
        super().__init__(team)
        self._model, self._monitor, self._signals = model, monitor, signals
        self._steps = self._episodes = 0
        self._tested_last = False
        self.beats = 0
        self.stop_reason: str | None = None
        self._full_test = plan.settings.eval_episodes
        share = self._share_of(self._full_test)
        self._tester = Tester(plan, model, share, process_seed(plan, team.rank, tester=True))

    def _share_of(self, games: int) -> int:
        return len(range(self.team.rank, games, self.team.size))

    def count(self, steps: int, episodes: int) -> None:
        self._steps += steps
        self._episodes += episodes

    def beat(self) -> None:
        self.beats += 1
        if self._monitor:
            self._monitor.tick()

    def proceed(self) -> int | None:
        while (order := self._confer()).test_games:
            self._test(order.test_games)
        if order.stop_reason is None:
            return order.steps
        self.stop_reason = order.stop_reason
        self._signals.received = self._signals.received or order.signal
        self._tester.close()
        return None

    def _confer(self) -> _Order:
        news = self.team.collect(
            _News(self._steps, self._episodes, self.report, self._signals.received)
        )
        self._steps, self._episodes, self.report = 0, 0, Report()
        order: _Order = self.team.broadcast(self._monitor and self._decide(self._monitor, news))
        return order

    def _decide(self, monitor: Monitor, news: list[_News]) -> _Order:
        signal = None
        for rank, item in enumerate(news):
            monitor.counters.add(0, item.steps, item.episodes)
            monitor.absorb(f"rank {rank}" if len(news) > 1 else "worker 0", item.report)
            signal = signal or item.signal
        if signal:
            monitor.stop("interrupted")
        monitor.check_limits()
        if monitor.stop_reason:
            monitor.end_training()
            games = self._full_test if monitor.wants_final_test and not self._tested_last else 0
            self._tested_last = True
        else:
            # Train between two evaluations, however short the interval.
            games = monitor.test_games_due() if any(item.steps for item in news) else 0
        if games:
            monitor.begin_test()
        return _Order(monitor.counters.steps, games, monitor.stop_reason, signal)

    def _test(self, episodes: int) -> None:
        def beat() -> None:
            self.beat()
            if self._signals.received:
                raise _Abandoned

        started = time.perf_counter()
        self.team.copy_from_lead(self._model.snapshot)
        try:
            games = self._tester.play(self._share_of(episodes), beat)
        except _Abandoned:
            games = None
        shares = self.team.collect(games)
        if self._monitor and None not in shares:
            merged = [game for share in shares for game in share]
            self._monitor.end_test(merged, time.perf_counter() - started)
