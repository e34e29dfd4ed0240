"""Training with no child processes: the single-process mode, and each MPI rank.

Between rollouts the ranks tell rank 0 their status. Rank 0 alone has a monitor; it decides
whether to stop or to evaluate, and all follow, so they never disagree on a collective.
"""

import time
from typing import NamedTuple

from torch import Tensor

from a3c.experience.report import Report
from a3c.runtime.monitor import Monitor
from a3c.runtime.topologies.base import Run
from a3c.runtime.worker import Link
from a3c.tester.grid import spacings
from a3c.tester.tester import Tester


class _Status(NamedTuple):
    steps: int
    episodes: int
    report: Report
    signal: int | None


class _Command(NamedTuple):
    steps: int
    test_games: int
    stop_reason: str | None
    signal: int | None


class _Abandoned(Exception):
    pass


class InlineLink(Link):
    def __init__(self, run: Run) -> None:
        super().__init__()
        plan, self._world, self._model = run.plan, run.world, run.shared.model
        self._monitor, self._signals = run.monitor, run.signals
        self._steps = self._episodes = 0
        self._tested_last = False
        self._has_grid = bool(spacings(plan.settings))
        self._acting: Tensor | None = None  # the weights as they were before the last update
        self.heartbeats = 0
        self.stop_reason: str | None = None
        self._full_test = plan.settings.tester.eval_episodes
        self._tester = Tester(
            plan.settings.tester,
            plan.new_network(),
            self._model,
            plan.envs,
            self._share_of(self._full_test),
            plan.seed(run.world.rank, tester=True),
        )

    def _share_of(self, games: int) -> int:
        return len(range(self._world.rank, games, self._world.size))

    def count(self, steps: int, episodes: int) -> None:
        self._steps += steps
        self._episodes += episodes

    def heartbeat(self) -> None:
        self.heartbeats += 1
        if self._monitor:
            self._monitor.tick()

    def proceed(self) -> int | None:
        while (command := self._synchronize()).test_games:
            self._test(command.test_games)
        if command.stop_reason is None:
            return command.steps
        self.stop_reason = command.stop_reason
        self._signals.received = self._signals.received or command.signal
        self._tester.close()
        return None

    def _synchronize(self) -> _Command:
        statuses = self._world.gather(
            _Status(self._steps, self._episodes, self.report, self._signals.received)
        )
        self._steps, self._episodes, self.report = 0, 0, Report()
        command: _Command = self._world.broadcast(
            self._monitor and self._decide(self._monitor, statuses)
        )
        return command

    def _decide(self, monitor: Monitor, statuses: list[_Status]) -> _Command:
        signal = None
        for rank, item in enumerate(statuses):
            monitor.counters.add(0, item.steps, item.episodes)
            item.report.number_games(monitor.counters.steps, monitor.counters.episodes)
            monitor.absorb(f"rank {rank}" if len(statuses) > 1 else "worker 0", item.report)
            signal = signal or item.signal
        if self._acting is not None:
            monitor.pass_marks(monitor.counters.steps, self._acting)
        if self._has_grid:
            self._acting = self._model.weights.clone()
        if signal:
            monitor.stop("interrupted")
        monitor.check_limits()
        if monitor.stop_reason:
            monitor.end_training()
            games = self._full_test if monitor.wants_final_test and not self._tested_last else 0
            self._tested_last = not monitor.evaluations.waiting
        elif monitor.evaluations.waiting:
            games = self._full_test
        else:
            # Train between two evaluations, however short the interval.
            games = monitor.test_games_due() if any(item.steps for item in statuses) else 0
        if games:
            monitor.begin_test()
        return _Command(monitor.counters.steps, games, monitor.stop_reason, signal)

    def _test(self, episodes: int) -> None:
        def heartbeat() -> None:
            self.heartbeat()
            if self._signals.received:
                raise _Abandoned

        started = time.perf_counter()
        self._world.broadcast_tensor(self._model.snapshot)
        try:
            games = self._tester.play(self._share_of(episodes), heartbeat)
        except _Abandoned:
            games = None
        shares = self._world.gather(games)
        if self._monitor and None not in shares:
            merged = [game for share in shares for game in share]
            self._monitor.end_test(merged, time.perf_counter() - started)
