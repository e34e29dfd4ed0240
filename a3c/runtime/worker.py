"""The loop of every learning process, and the parts that it is made of."""

import abc
import contextlib
import time
from collections.abc import Callable

from a3c.algorithms import Algorithm
from a3c.algorithms.actor_critic import ActorCriticAlgorithm
from a3c.algorithms.dqn import Dqn
from a3c.algorithms.off_policy import OffPolicyAlgorithm
from a3c.algorithms.sac import Sac
from a3c.algorithms.td3 import Td3
from a3c.envs.task import draw_seeds
from a3c.errors import Interrupted
from a3c.experience import replay_files
from a3c.experience.collector import Collector
from a3c.experience.hindsight import HindsightReplay
from a3c.experience.replay import Replay
from a3c.experience.report import Report
from a3c.experience.rollout import Rollout, rollout_fields
from a3c.policy.actor_critic import ActorCritic
from a3c.policy.build import build_network
from a3c.policy.network import Network
from a3c.policy.off_policy import ControlNetwork, QNetwork
from a3c.runtime.compute import keep_freed_memory, select_device
from a3c.runtime.plan import Plan
from a3c.shared.memory import Fields
from a3c.shared.model import SharedModel
from a3c.shared.parameters import Parameters, Team

_WORKER_STREAM, _TESTER_STREAM = 1, 2


class Link(abc.ABC):
    """A process's connection to the run: it reports there, and learns whether to go on."""

    def __init__(self, team: Team) -> None:
        self.team = team
        self.report = Report()

    @abc.abstractmethod
    def proceed(self) -> int | None:
        """The run's step count, or None when it is time to stop."""

    @abc.abstractmethod
    def count(self, steps: int, episodes: int) -> None: ...

    @abc.abstractmethod
    def beat(self) -> None:
        """A sign of life."""


def process_seed(plan: Plan, index: int, life: int = 0, *, tester: bool = False) -> int:
    """Another for each process, each restart of it and each resumption of the run."""
    resumed_at = plan.start.progress.steps if plan.start and plan.resumed else 0
    stream = _TESTER_STREAM if tester else _WORKER_STREAM
    return draw_seeds(1, plan.settings.seed, stream, index, life, resumed_at)[0]


class Worker:
    """A private network, its algorithm and its way to the shared model."""

    def __init__(
        self, plan: Plan, model: SharedModel, link: Link, index: int, seed: int, team: Team | None
    ) -> None:
        """`team` shares this worker's gradients. None makes it an actor, which stays on the CPU."""
        keep_freed_memory()
        self.plan, self.link, self.index, self._seed = plan, link, index, seed
        settings = plan.settings
        device = select_device(settings.gpus if team else (), index, seed)
        network = build_network(plan.task, settings).to(device)
        self.params = Parameters(network, model, settings, index, team, link.beat)
        self.algorithm = self._build_algorithm(network)

    def _build_algorithm(self, network: Network) -> Algorithm:
        settings, task = self.plan.settings, self.plan.task
        if isinstance(network, ActorCritic):
            return ActorCriticAlgorithm(network, settings)
        capacity = settings.replay_size // settings.worker_count
        if settings.her:
            env = self.plan.envs.source.make()
            env.reset(seed=self._seed)
            replay: Replay = HindsightReplay(task, settings, capacity, self._seed, env)
        else:
            replay = Replay(task, settings, capacity, self._seed)
        if isinstance(network, QNetwork):
            return Dqn(network, settings, task.actions, replay)
        assert isinstance(network, ControlNetwork)
        return (Sac if settings.algo == "sac" else Td3)(network, settings, task.actions, replay)

    @property
    def rollout_fields(self) -> Fields:
        settings, state_size = self.plan.settings, self.algorithm.network.state_size
        length = settings.rollout_length(self.index)
        return rollout_fields(self.plan.task, length, settings.envs_per_worker, state_size)

    def open_envs(self) -> None:
        """Call before the first sign of life, while a slow start is still allowed for."""
        settings = self.plan.settings
        self._envs = self.plan.envs(draw_seeds(settings.envs_per_worker, self._seed))
        self.link.beat()
        self._collector = Collector(self._envs, self.algorithm, settings, self.link.beat)

    def collect(self, rollout: Rollout, steps: int) -> Rollout:
        """Fill the rollout from this worker's own envs."""
        rollout.version[:] = self.params.version
        episodes = self._collector.collect(rollout, steps, self.link.report)
        self.link.count(rollout.length * rollout.envs, episodes)
        return rollout

    def learn(self, source: Callable[[int], Rollout | None]) -> None:
        """The one training loop."""
        link, params = self.link, self.params
        while (steps := link.proceed()) is not None:
            params.follow_schedule(steps)
            params.pull()
            if (rollout := source(steps)) is None:
                continue
            started = time.perf_counter()
            metrics = self.algorithm.update(rollout, params, steps)
            link.report.add_time("learning", time.perf_counter() - started)
            link.report.add_metrics(metrics | {"lr": params.lr})
            if params.skipped:
                link.report.faults["non-finite gradient"] += params.skipped
                params.skipped = 0

    def act_and_learn(self) -> None:
        """A Hogwild worker, an MPI rank, or the single process."""
        rollout = Rollout.over(self.rollout_fields)
        self._load_replay()
        self.open_envs()
        try:
            self.learn(lambda steps: self.collect(rollout, steps))
        except Interrupted:
            self._save_replay()
            raise
        self._save_replay()
        self.close()

    def close(self) -> None:
        self._envs.close()

    def _load_replay(self) -> None:
        if isinstance(self.algorithm, OffPolicyAlgorithm) and self.plan.resumed:
            folder, workers = self.plan.model_folder, self.plan.settings.worker_count
            for rows in self.link.team.deal(
                lambda rank: replay_files.load_share(folder, self.index + rank, workers)
            ):
                self.algorithm.replay.append(rows)

    def _save_replay(self) -> None:
        if isinstance(self.algorithm, OffPolicyAlgorithm) and self.plan.settings.save_replay:
            for rank, rows in enumerate(self.link.team.collect(self.algorithm.replay.export())):
                path = replay_files.pending_file(self.plan.model_folder, self.index + rank)
                with contextlib.suppress(OSError):  # the lead reports the missing file
                    replay_files.save_rows(rows, path)
