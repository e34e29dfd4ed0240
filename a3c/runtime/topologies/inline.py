"""Training with no child processes: the single-process mode, and each MPI rank.

Between rollouts the ranks tell rank 0 their status. Rank 0 alone has a monitor; it decides
whether to stop or to evaluate, and all follow, so they never disagree on a collective.
"""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from a3c.experience.report import Report
from a3c.runtime.monitoring.monitor import Monitor
from a3c.runtime.open_envs import EnvCall
from a3c.runtime.topologies.base import Run
from a3c.runtime.worker import Link
from a3c.tester.grid import spacings
from a3c.tester.tester import Abandoned, Tester


class _Status(NamedTuple):
    steps: int
    episodes: int
    report: Report
    signal: int | None


class _Command(NamedTuple):
    steps: int
    test_episodes: int
    patience: float
    env_calls: list[EnvCall]
    stop_reason: str | None
    signal: int | None


class InlineLink(Link):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._plan, self._world, self._model = run.plan, run.world, run.shared.model
        self._monitor, self._signals = run.monitor, run.signals
        self._steps = self._episodes = 0
        self._next_round = 0  # games
        self._has_grid = bool(spacings(run.plan.settings))
        self._acting: Tensor | None = None  # the weights as they were before the last update
        self.heartbeats, self.is_ready = 0, False
        self.stop_reason: str | None = None

    @contextlib.contextmanager
    def opened(self) -> Iterator["InlineLink"]:
        """However the block ends, the model is saved and then every env is closed."""
        plan = self._plan
        try:
            games = self._share_of(plan.settings.tester.eval_episodes)
            seed = plan.seed(self._world.rank, tester=True)
            envs = replace(plan.envs_of(self._world.rank, tester=True), heartbeat=self.heartbeat)
            self._tester = Tester(
                plan.settings.tester, plan.new_network(), self._model, envs, games, seed
            )
            if self._tester.envs:
                self.envs.add_batch(self._tester.envs)
            yield self
        finally:
            self._signals.defer()
            self.stop_reason = self.stop_reason or "error"
            try:
                if self._monitor:
                    self._monitor.end_training()
            finally:
                if (problem := self.envs.close()) and self._monitor:
                    self._monitor.reporter.warn(f"The run {problem}.")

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
        while (command := self._synchronize()).test_episodes:
            self._test(command.test_episodes, command.patience)
        if command.stop_reason is None:
            return command.steps
        self.stop_reason = command.stop_reason
        self._signals.received = self._signals.received or command.signal
        return None

    def _synchronize(self) -> _Command:
        statuses = self._world.gather(
            _Status(self._steps, self._episodes, self.report, self._signals.received)
        )
        self._steps, self._episodes, self.report = 0, 0, Report()
        command: _Command = self._world.broadcast(
            self._monitor and self._decide(self._monitor, statuses)
        )
        self.is_ready = True
        for call in command.env_calls:
            self.envs.call(call)
        return command

    def _decide(self, monitor: Monitor, statuses: list[_Status]) -> _Command:
        signal = None
        monitor.clock.set_running(True)
        for rank, item in enumerate(statuses):
            monitor.counters.add(0, item.steps, item.episodes)
            item.report.number_episodes(monitor.counters.steps, monitor.counters.episodes)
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
        games, self._next_round = self._next_round * (not monitor.is_cut_short), 0
        # Train between two evaluations, however short the interval.
        trained = any(item.steps for item in statuses)
        if not games and (trained or monitor.stop_reason or monitor.evaluations.waiting):
            games = monitor.begin_test()
        calls = monitor.env_calls[len(self.envs.calls) :]
        steps, reason = monitor.counters.steps, monitor.stop_reason
        return _Command(steps, games, monitor.patience, calls, reason, signal)

    def _test(self, episodes: int, patience: float) -> None:
        def heartbeat() -> None:
            self.heartbeat()
            if self._monitor:
                self._monitor.counters.count_test_step(0)
            if self._signals.received or self._tester.waited > patience:
                raise Abandoned

        started = time.perf_counter()
        self._world.broadcast_tensor(self._model.snapshot)
        games = self._tester.try_to_play(self._share_of(episodes), heartbeat)
        shares = self._world.gather((games, self._signals.received))
        if self._monitor and not any(signal for _, signal in shares):
            seconds = time.perf_counter() - started
            self._next_round = self._monitor.end_round([share for share, _ in shares], seconds)
