"""The plan: everything that a run's processes need to know. `a3c.planning` makes and checks it."""

import math
import uuid
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from a3c import system
from a3c.algorithms.base import Algorithm
from a3c.algorithms.lookup import build_network, find_algorithm
from a3c.config.learning import AlgorithmSettings, ReplaySettings
from a3c.config.options import options_of
from a3c.config.settings import GROUPS, Settings
from a3c.envs.backends import BACKENDS
from a3c.envs.factory import EnvFactory, draw_seeds
from a3c.envs.task import Task
from a3c.experience.demonstration_files import Arrays
from a3c.experience.demonstrations import Demonstrations, load_demonstrations
from a3c.experience.games.players import PlayerFactory
from a3c.experience.rollout import rollout_fields
from a3c.models.checkpoint import Checkpoint, Progress, damaged
from a3c.optim.state import OptimizerState
from a3c.policy.network import Network
from a3c.rules import measurements
from a3c.rules.base import Rule, Setup
from a3c.rules.centering import RewardCentering, RewardNormalization
from a3c.rules.workers import GradientAccumulation
from a3c.runtime.topology import Topology
from a3c.shared.memory import Fields
from a3c.shared.model import SharedModel
from a3c.storage import anchored
from a3c.upgrades import FORMAT_VERSION

_WORKER_STREAM, _TESTER_STREAM = 1, 2
TESTED_AGAINST = "--eval-opponent"  # its key in `Plan.opponents`
_MAX_TESTERS, _MAX_TEST_ENVS = 16, 32


@dataclass(frozen=True)
class SharedState:
    """What all the processes of a run share."""

    model: SharedModel
    optimizer: OptimizerState
    demonstrations: Demonstrations | None = None


@dataclass(frozen=True)
class Plan:
    settings: Settings
    envs: EnvFactory
    topology: Topology
    rules: tuple[type[Rule], ...] = ()  # in force
    estimator: str | None = None  # of an actor-critic's advantages: "gae" or "vtrace"
    start: Checkpoint | None = None  # weights to begin with
    resumed: bool = False
    has_other_env: bool = False  # it is resumed with another factory or class than it had
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    origins: dict[str, Any] = field(default_factory=dict)  # of the settings
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    home: Path = field(default_factory=Path.cwd)
    # Those that are named in --opponents, other than the policy and its past versions.
    opponents: dict[str, PlayerFactory] = field(default_factory=dict)

    @property
    def saved_settings(self) -> Settings:
        """For config.json and model files."""
        record = {"run_id": self.run_id, "origins": self.origins, "format_version": FORMAT_VERSION}
        return self.settings.replace(**record)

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
        """How many learners' gradients are averaged into one update."""
        return GradientAccumulation.size(self.setup) if GradientAccumulation in self.rules else 1

    @property
    def setup(self) -> Setup:
        """The run as its rules see it."""
        common = [group for group in GROUPS if not issubclass(group, AlgorithmSettings)]
        read = {x: self.settings.flat[x] for x in options_of([*common, self.algorithm.Settings])}
        uses_mpi = self.topology.uses_mpi
        return Setup(read, self.task, self.algorithm, self.workers, self.learners, uses_mpi)

    @property
    def rule_names(self) -> frozenset[str]:
        return frozenset(rule.name for rule in self.rules)

    @cached_property
    def testers(self) -> int:
        """Processes that do nothing but test."""
        if not self.topology.has_children:
            return 0
        cores = min(system.usable_cores(), self.workers)
        # They share a test that may end the run. Without images, episodes cost little.
        wanted = cores if self.task.observations.has_images else max(cores // 4, 1)
        return min(wanted, self.settings.tester.eval_episodes, _MAX_TESTERS)

    @property
    def envs_per_tester(self) -> int:
        """Enough for a full test, or more where tests may grow and envs are cheap to build."""
        tester = self.settings.tester
        envs = math.ceil(tester.eval_episodes / (self.testers or self.workers))
        if envs and tester.routine_episodes and not self.task.observations.has_images:
            envs = max(envs, 2 * self.settings.rollouts.envs_per_worker)
        return min(envs, _MAX_TEST_ENVS)

    @property
    def first_progress(self) -> Progress:
        return self.start.progress if self.start and self.resumed else Progress()

    @property
    def model_folder(self) -> Path:
        files = self.settings.files
        return anchored(Path(files.save_model_dir, str(files.run_name)), self.home)

    def seed(self, index: int, life: int = 0, *, tester: bool = False) -> int:
        """A seed that differs for each process, each restart of it and each resumption."""
        key = _TESTER_STREAM if tester else _WORKER_STREAM, index, life, self.first_progress.steps
        return draw_seeds(1, self.settings.processes.seed, *key)[0]

    def envs_of(self, index: int, *, tester: bool = False) -> EnvFactory:
        """That process's env factory. No two processes' envs have the same `env_index`."""
        each = 1 if self.task.vector_size else self.settings.rollouts.envs_per_worker
        if not tester:
            reads_info = any(extra.from_info for extra in self.algorithm.extras.values())
            keeps = reads_info or bool(self.replay and self.replay.her)
            return replace(self.envs, first_index=index * each, copies_infos=keeps)
        per_tester = 1 if self.task.vector_size else self.envs_per_tester
        envs = self.envs.from_index(self.workers * each + index * per_tester)
        # Tests choose each episode's no-op frames, which EnvPool does not allow.
        return replace(envs, backend=BACKENDS["ale"]) if self.task.atari else envs

    def new_network(self) -> Network:
        return build_network(self.task, self.settings)

    def rollout_fields(self, state_size: int, worker: int = 0) -> Fields:
        rollouts = self.settings.rollouts
        shape = rollouts.length(worker), rollouts.envs_per_worker * self.task.rows_per_env
        return rollout_fields(self.task, *shape, state_size, self.algorithm.extras)

    def share(self, demonstrations: Arrays | None = None) -> tuple[Network, SharedState]:
        """Build the network, and put its weights and the optimizer's state in shared memory.

        Any demonstrations are read from their file, unless they are given.
        """
        path = getattr(self.algorithm_settings, "demonstrations", None)
        if path and not demonstrations:
            assume = getattr(self.algorithm_settings, "assume", ())
            needs_terminations = getattr(self.algorithm, "needs_terminations", True)
            demonstrations = load_demonstrations(path, self.envs, assume, needs_terminations)
        recorded = Demonstrations(demonstrations) if demonstrations else None
        network = self.new_network()
        if self.start:
            self.start.load_into(network)
        pool_size = self.settings.agents.pool_size * ("competitive" in self.task.traits)
        state = self._first_rule_state()
        model = SharedModel(network, self.workers, self.accumulation_size, state, pool_size)
        optimizer = OptimizerState(model, self.settings.optim, self.workers, self.rule_names)
        optimizer.schedule.expect_end(self.settings.limits.max_steps)
        if self.start and self.resumed:
            try:
                optimizer.load_state_dict(self.start.optimizer)
                if model.pool and self.start.pool:
                    model.pool.load_state_dict(self.start.pool)
            except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
                raise damaged(Path(self.start.origin)) from error
        if model.pool:
            model.pool.add_if_due(model.weights, self.first_progress.steps)
        return network, SharedState(model, optimizer, recorded)

    def _first_rule_state(self) -> dict[str, float]:
        """The rules' state at the start. Rules that are off keep theirs, for a later run."""
        state = dict(measurements.INITIAL_STATE)
        for rule in self.algorithm.known_rules():
            state |= rule.initial_state
        state |= self.start.rules if self.start else {}
        if RewardCentering not in self.rules and RewardNormalization not in self.rules:
            state |= RewardNormalization.initial_state  # the critic now learns the rewards' units
        return state
