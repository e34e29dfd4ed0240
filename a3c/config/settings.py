"""A run's settings, grouped by the part that reads them.

Those of learning are in learning.py, and an algorithm's own are in its file.
The defaults here apply only where no preset does: see algorithms/presets.py and docs/flags.md.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

from a3c import references
from a3c.config import values
from a3c.config.learning import (
    ActorCriticSettings,
    AlgorithmSettings,
    BootstrapSettings,
    NetworkSettings,
    OptimizerSettings,
    ReplaySettings,
    RolloutSettings,
)
from a3c.config.opponents import opponent, opponent_mix
from a3c.config.options import Group, defaults_of, options_of, setting
from a3c.config.values import boolean, choice, count, duration, fraction, real, several

G = TypeVar("G", bound=Group)

_essential = partial(setting, essential=True)
_shaping = partial(setting, shapes_network=True)


# fmt: off
class EnvSettings(Group):
    title = "environment"

    env: Any = _essential("PongNoFrameskip-v4", values.text_or_object, "ID",
        "a Gymnasium or PettingZoo id; module:Id-v0 imports your module first", short="-ev",
        aliases=("env_id",))
    env_kwargs: dict[str, Any] = _essential({}, values.json_object, "JSON",
        "the env's keyword arguments, as JSON", kept_by_load=True)
    wrapper: tuple[str, ...] = setting((), values.wrappers, "MODULE:NAME",
        "wrap the env; JSON keyword arguments may follow the name. Repeat it for several wrappers",
        many=True, repeatable=True, kept_by_load=True, aliases=("wrappers", "env_wrapper"))
    env_threads: int | str = setting("auto", values.threads, "N",
        "threads that build and step a worker's envs; auto is 1 unless the env asks for more")
    backend: str = setting("auto", values.word, "NAME",
        "what runs the envs: {backends}; auto is the fastest installed")
    max_episode_length: int | None = setting(None, count(1, 10**9), "N",
        "truncate episodes after N steps; by default at the env's own limit, or else at 27,000",
        short="-mel")
    action_mask: str = setting("auto", choice("auto", "info", "action-space", "none"), "NAME",
        "auto finds the env's action mask; info obeys an action_mask that only some infos have; "
        "action-space follows an action_space that shrinks; none ignores masks")
    drop_unsupported: bool = setting(False, boolean, "BOOL",
        "train without the parts of an observation that a network cannot read, such as text",
        kept_by_load=True)
    wrapper_statistics: str = setting("auto", choice("auto", "keep"), "NAME",
        "auto bypasses NormalizeObservation and scores without NormalizeReward; keep leaves both "
        "alone, though no model saves their statistics", kept_by_load=True)
    autoreset_mode: str = setting("auto", choice("auto", "next-step", "same-step", "disabled"),
        "NAME", "the autoreset mode of a vector env that states none: next-step, same-step or "
        "disabled",
        kept_by_load=True)


class EntitySettings(Group):
    title = "sets and graphs"

    entities: tuple[str, ...] = _shaping((), several(values.text), "KEY",
        "read a padded Box [entities, features] as a set; KEY is 'observation' or a Dict's key",
        many=True, repeatable=True)
    action_entities: str | None = _shaping(None, values.text, "KEY",
        "action i picks entity i of this set, however many it holds")
    max_entities: int | None = setting(None, count(1, 10**6), "N",
        "a set with more entities is an error; by default a run has room for 256, or for four "
        "times what the first observations hold", kept_by_load=True)
    max_edges: int | None = setting(None, count(1, 10**7), "N",
        "the same for a graph's edges; by default at least eight for each node that may come",
        kept_by_load=True)


class Limits(Group):
    title = "limits (the first one reached ends the run)"

    max_time: float | None = _essential(None, values.or_more(duration), "TIME",
        "training time, such as 90s, 10m or 2h")
    max_steps: int | None = _essential(None, values.or_more(count()), "N",
        "env steps, such as 2e6 or 2M; with --resume, +N adds N to any limit",
        aliases=("total_timesteps", "n_timesteps"))
    max_episodes: int | None = setting(None, values.or_more(count()), "N", "training episodes")
    target_reward: float | None = _essential(None, values.target, "R",
        "stop at this mean test return; 'solved' takes the env's known threshold")
    target_success: float | None = setting(None, real(0, 1, above=True), "F",
        "stop at this success rate in tests, on a goal env")

    @property
    def has_target(self) -> bool:
        return self.target_reward is not None or self.target_success is not None


class ProcessSettings(Group):
    title = "processes"

    workers: int | None = _essential(None, count(0, 4096), "N",
        "worker processes, by default one for each core; 0 trains reproducibly in one process",
        short="-w")
    topology: str = setting("auto", values.word, "NAME",
        "how processes share the work: {topologies}; auto follows the algorithm and MPI")
    gpu_ids: tuple[int, ...] = setting((-1,), several(count(-1, 1023)), "ID",
        "GPUs, assigned in turn to the processes that learn; -1 is the CPU", short="-gp", many=True)
    seed: int = _essential(1, count(0, 2**32 - 1), "N", "random seed", short="-s")
    compile: bool | str = setting("auto", values.boolean_or_auto, "WHEN",
        "run small networks as machine code: auto once a run is long enough to gain, true from "
        "the start, false never")
    timeout: float = setting(120.0, duration, "TIME",
        "restart a process that has made no progress for this long")
    max_restarts: int = setting(3, count(0, 10**6), "N",
        "end the run if one process is restarted more often than this in ten minutes")

    @property
    def worker_count(self) -> int:
        """The number of processes that step training envs; `--workers 0` has one."""
        return self.workers or 1

    @property
    def gpus(self) -> tuple[int, ...]:
        return tuple(gpu for gpu in self.gpu_ids if gpu >= 0)


class QueueSettings(Group):
    title = "the actor-learner topology"

    queue_depth: int = setting(2, count(1, 1024), "N", "rollouts that an actor can queue")
    batch_rollouts: int = setting(1, count(1, 4096), "N", "rollouts in one update")
    actor_sync: int = setting(1, count(1, 10**6), "N", "actors fetch new weights every N rollouts")


class FrameSettings(Group):
    title = "frames"

    skip_rate: int = setting(4, count(1, 100), "N",
        "repeat each action N times, unless an Atari id skips frames itself", kept_by_load=True,
        short="-sk", aliases=("action_repeat", "frame_skip"))
    frame_size: tuple[int, int] | None = _shaping((52, 40),
        values.optional(several(count(16, 256), 2)), "N",
        "height and width of the images that the network sees", many=True)
    frame_stack: int = _shaping(4, count(1, 16), "N", "the network sees the last N observations")
    grayscale: bool = _shaping(False, boolean, "BOOL",
        "convert RGB images to grayscale; Atari frames always are")
    image_layout: str = _shaping("auto", choice("auto", "channels-first", "channels-last"), "NAME",
        "channels-first or channels-last: read each Box with two or more axes as such an image")


# The defaults above are for Atari. Any other env has these.
UNCHANGED_FRAMES: dict[str, Any] = {"skip_rate": 1, "frame_size": None, "frame_stack": 1}


class AtariSettings(Group):
    title = "Atari"

    crop: tuple[int, int] | None = _shaping(None, several(count(0, 400), 2), "ROW",
        "the first screen row to keep and the first to drop", many=True)
    env_config: str | None = setting(None, values.path, "FILE",
        "take --crop from rl_a3c_pytorch's config.json", short="-evc")
    noop_max: int = setting(30, count(0, 1000), "N", "start with 1 to N no-op frames")
    pooled_frames: int = setting(2, count(1, 100), "N",
        "max-pool each action's last N frames, since sprites flicker", kept_by_load=True)
    forget_each_life: bool = setting(False, boolean, "BOOL",
        "reset the LSTM's state when a life is lost", kept_by_load=True)
    fire_reset: bool = setting(False, boolean, "BOOL", "press FIRE at the start of each life")


class AgentSettings(Group):
    title = "envs with several agents"

    opponents: str = setting("self:0.8,past:0.2", opponent_mix, "NAME:SHARE,...",
        "who fills the other seats of a competitive env: self, past, random, a model's path or "
        "module:function")
    eval_opponent: Any = setting(None, opponent, "NAME",
        "test against random, past, a model's path or module:function; with any but past, that "
        "score chooses best.pt. By default tests play random, and the best model keeps its place "
        "by beating newer ones")
    pool_size: int = setting(10, count(2, 1000), "N", "past versions to keep as opponents")
    random_openings: float = setting(0.5, fraction, "F",
        "the share of training games of a board game that begin with random moves")
    competitive: bool | str = _shaping("auto", values.boolean_or_auto, "WHEN",
        "whether the agents play against each other; auto finds out from random play")
    agent_indication: bool = _shaping(True, boolean, "BOOL",
        "tell a shared policy which agent it plays, unless the observations show that")
    board_head: bool = _shaping(True, boolean, "BOOL",
        "score actions that name a board's cells, columns or rows with weights that cells share")
    central_critic: bool = _shaping(True, boolean, "BOOL",
        "show the critic the env's state(), if it has one")


class TesterSettings(Group):
    title = "tester"

    eval_episodes: int = _essential(10, count(0, 10**6), "N",
        "play exactly N episodes in every test; with 0 there is no tester, and best.pt follows "
        "training. If not given, tests grow or shrink from this size to suit the budget",
        aliases=("n_eval_episodes",))
    routine_episodes: int | None = setting(2, values.optional(count(1, 10**6)), "N",
        "the fewest episodes in a test; none makes every test play exactly --eval-episodes")
    eval_interval: float | None = setting(None, duration, "TIME",
        "test at this interval, whatever it costs")
    eval_every_episodes: int | None = setting(None, count(), "N",
        "test every N training episodes, whatever it costs")
    eval_every_steps: int | None = setting(None, count(), "N",
        "test the weights of steps N, 2N, ..., whatever it costs, so that runs line up")
    eval_budget: float = setting(0.1, real(0, 1, above=True), "F",
        "the share of the run's cores that tests may use, if they have no fixed schedule")
    eval_average: float = setting(0.05, real(0, 0.5), "F",
        "test the weights averaged over about this share of the steps so far; 0 is the latest")
    eval_greedy: bool = setting(True, boolean, "BOOL", "test the likeliest action, not a sample")
    save_max: bool = setting(False, boolean, "BOOL",
        "accepted from rl_a3c_pytorch's command lines; best.pt is always saved", short="-sm")

    @property
    def has_schedule(self) -> bool:
        return bool(self.eval_interval or self.eval_every_episodes or self.eval_every_steps)


class FileSettings(Group):
    title = "files"

    run_name: str | None = _essential(None, values.run_name, "NAME",
        "by default the env, the algorithm and the time")
    log_dir: str = setting("logs", values.path, "DIR", "folder for logs", short="-lg")
    save_model_dir: str = setting("trained_models", values.path, "DIR", "folder for models",
        short="-smd")
    load: bool | str = setting(False, values.boolean_or_path, "PATH",
        "start a new run from this model's weights; with no PATH, from the env's newest model",
        short="-ld", bare=True)
    load_model_dir: str | None = setting(None, values.path, "DIR",
        "where --load looks; by default --save-model-dir", short="-lmd")
    keep_curriculum: bool = setting(True, boolean, "BOOL",
        "with --resume or --load, repeat the calls that a callback made with call_envs")
    checkpoint_interval: float = setting(10.0, duration, "TIME", "time between saves of last.pt")
    keep_every_steps: int | None = setting(None, count(), "N",
        "also keep the weights of steps N, 2N, ... as step-N.pt")
    tracker: tuple[str, ...] = setting((), values.choices("wandb", "mlflow", "tensorboard"), "NAME",
        "also log to wandb, mlflow or tensorboard; repeatable", many=True, repeatable=True)
    tensorboard_logger: bool = setting(False, boolean, "BOOL", "the same as --tracker tensorboard",
        short="-tl")
    quiet: bool = setting(False, boolean, "BOOL", "print warnings only")

    @property
    def trackers(self) -> list[str]:
        """The names of the trackers that either flag asks for."""
        return list(dict.fromkeys([*self.tracker, *["tensorboard"] * self.tensorboard_logger]))
# fmt: on


GROUPS: tuple[type[Group], ...] = (
    *(EnvSettings, AlgorithmSettings, Limits, ProcessSettings, QueueSettings, RolloutSettings),
    *(NetworkSettings, OptimizerSettings, BootstrapSettings, ActorCriticSettings, ReplaySettings),
    *(FrameSettings, EntitySettings, AtariSettings, AgentSettings, TesterSettings, FileSettings),
)
OPTIONS = options_of(GROUPS)
DEFAULTS = defaults_of(OPTIONS)


class Settings:
    """All the settings of a run: by name in `flat`, and as a typed group for each part."""

    def __init__(self, **chosen: Any) -> None:
        self.flat = DEFAULTS | chosen
        self.algo: Any = self.flat["algo"]
        self.environment = self.group(EnvSettings)
        self.sets = self.group(EntitySettings)
        self.limits = self.group(Limits)
        self.processes = self.group(ProcessSettings)
        self.queue = self.group(QueueSettings)
        self.rollouts = self.group(RolloutSettings)
        self.network = self.group(NetworkSettings)
        self.optim = self.group(OptimizerSettings)
        self.frames = self.group(FrameSettings)
        self.atari = self.group(AtariSettings)
        self.agents = self.group(AgentSettings)
        self.tester = self.group(TesterSettings)
        self.files = self.group(FileSettings)

    def group(self, kind: type[G]) -> G:
        return kind(**{name: self.flat[name] for name in options_of([kind]) if name in self.flat})

    def replace(self, **changes: Any) -> "Settings":
        return Settings(**self.flat | changes)

    def to_plain(self) -> dict[str, Any]:
        return stored(self.flat)


def stored(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as config.json and model files hold them, with the user's code by name only."""
    return {name: references.name_of(x) if callable(x) else x for name, x in flat.items()}
