"""All that a run's processes need to know, checked. `a3c.planning` makes it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from a3c import system
from a3c.algorithms.base import Algorithm
from a3c.algorithms.lookup import build_network, find_algorithm
from a3c.config.settings import AlgorithmSettings, ReplaySettings, Settings
from a3c.envs.factory import EnvFactory, draw_seeds
from a3c.envs.task import Task
from a3c.experience.demonstration_files import Arrays
from a3c.experience.demonstrations import Demonstrations, load_demonstrations
from a3c.experience.rollout import rollout_fields
from a3c.models.checkpoint import Checkpoint, Progress, damaged
from a3c.optim.state import OptimizerState
from a3c.policy.network import Network
from a3c.runtime.topology import Topology
from a3c.shared.memory import Fields
from a3c.shared.model import SharedModel
from a3c.storage import anchored
from a3c.tester.tester import count_testers
from a3c.upgrades import FORMAT_VERSION

_WORKER_STREAM, _TESTER_STREAM = 1, 2


@dataclass(frozen=True)
class SharedState:
    """What learning changes, and what it reads."""

    model: SharedModel
    optimizer: OptimizerState
    demonstrations: Demonstrations | None = None


@dataclass(frozen=True)
class Plan:
    settings: Settings
    envs: EnvFactory
    topology: Topology
    start: Checkpoint | None = None  # weights to begin with
    resumed: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    origins: dict[str, Any] = field(default_factory=dict)  # of the settings
    home: Path = field(default_factory=Path.cwd)

    @property
    def saved_settings(self) -> Settings:
        """For config.json and model files."""
        return self.settings.replace(origins=self.origins, format_version=FORMAT_VERSION)

    @property
    def task(self) -> Task:
        return self.envs.task

    @property
    def algorithm(self) -> type[Algorithm]:
        return find_algorithm(self.settings.algo)

    @property
    def algorithm_settings(self) -> AlgorithmSettings:
        return self.settings.group(self.algorithm.Settings)

    @property
    def replay(self) -> ReplaySettings | None:
        """None if the algorithm has no replay buffer."""
        own = self.algorithm_settings
        return own if isinstance(own, ReplaySettings) else None

    @property
    def saves_replay(self) -> bool:
        return bool(self.replay and self.replay.save_replay)

    @property
    def workers(self) -> int:
        return self.settings.processes.worker_count

    @property
    def learners(self) -> int:
        return 1 if self.topology.has_queue else self.workers

    @property
    def accumulation_size(self) -> int:
        """How many learners' gradients make one write. MPI ranks average theirs already."""
        return 1 if self.topology.uses_mpi else max(round(self.learners / self.algorithm.teams), 1)

    @cached_property
    def testers(self) -> int:
        """Processes that do nothing but test."""
        if not self.topology.has_children:
            return 0
        cores = min(system.usable_cores(), self.workers)
        return count_testers(self.settings.tester, self.task, cores)

    @property
    def episodes_per_tester(self) -> int:
        return math.ceil(self.settings.tester.eval_episodes / self.testers)

    @property
    def first_progress(self) -> Progress:
        return self.start.progress if self.start and self.resumed else Progress()

    @property
    def model_folder(self) -> Path:
        files = self.settings.files
        return anchored(Path(files.save_model_dir, str(files.run_name)), self.home)

    def seed(self, index: int, life: int = 0, *, tester: bool = False) -> int:
        """Another for each process, each restart of it and each resumption of the run."""
        key = _TESTER_STREAM if tester else _WORKER_STREAM, index, life, self.first_progress.steps
        return draw_seeds(1, self.settings.processes.seed, *key)[0]

    def envs_of(self, index: int, *, tester: bool = False) -> EnvFactory:
        """Numbers that process's envs apart from every other's: workers first, then testers."""
        each = 1 if self.task.vector_size else self.settings.rollouts.envs_per_worker
        if not tester:
            reads_info = any(extra.from_info for extra in self.algorithm.extras.values())
            keeps = reads_info or bool(self.replay and self.replay.her)
            return replace(self.envs, first_index=index * each, copies_infos=keeps)
        games = 1 if self.task.vector_size else self.settings.tester.eval_episodes
        return self.envs.from_index(self.workers * each + index * games)

    def new_network(self) -> Network:
        return build_network(self.task, self.settings)

    def rollout_fields(self, state_size: int, worker: int = 0) -> Fields:
        rollouts = self.settings.rollouts
        shape = rollouts.length(worker), rollouts.envs_per_worker
        return rollout_fields(self.task, *shape, state_size, self.algorithm.extras)

    def share(self, demonstrations: Arrays | None = None) -> tuple[Network, SharedState]:
        """The first weights and optimizer state, in shared memory.

        It reads any demonstrations from their file, unless it is given them.
        """
        if not demonstrations and (
            path := getattr(self.algorithm_settings, "demonstrations", None)
        ):
            demonstrations = load_demonstrations(path, self.task)
        shown = Demonstrations(demonstrations) if demonstrations else None
        network = self.new_network()
        if self.start:
            self.start.load_into(network)
        model = SharedModel(network, self.workers, self.accumulation_size)
        optimizer = OptimizerState(model, self.settings.optim, self.workers)
        optimizer.schedule.expect_end(self.settings.limits.max_steps)
        if self.start and self.resumed:
            try:
                optimizer.load_state_dict(self.start.optimizer)
            except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
                raise damaged(Path(self.start.origin)) from error
        return network, SharedState(model, optimizer, shown)
