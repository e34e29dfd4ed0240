"""Every training setting, once. Flags, help, config files and config.json derive from this."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from a3c.config import values
from a3c.config.values import Parser, boolean, choice, count, duration, optional, real, several
from a3c.errors import BadInput

ON_POLICY = ("a3c", "ppo", "impala")
OFF_POLICY = ("dqn", "ddpg", "td3", "sac")
BACKENDS = ("auto", "gymnasium", "ale", "envpool")
MODELS = ("auto", "mlp", "tiny", "small", "paper", "nature", "rl-a3c")
TOPOLOGIES = ("auto", "hogwild", "actor-learner", "mpi")
MAX_SEED = 2**32 - 1
ON_POLICY_GROUP = "A3C, PPO and IMPALA"
OFF_POLICY_GROUP = "DQN, DDPG, TD3 and SAC"
ATARI_GROUP = "Atari"


@dataclass(frozen=True)
class Option:
    """What the command line and the checks need to know about a setting."""

    group: str
    parse: Parser
    help: str
    metavar: str
    short: str | None = None
    many: bool = False  # takes a list of words
    bare: Any = None  # the value of the flag given alone
    shapes_network: bool = False  # so cannot change once weights exist


def _setting(group: str, default: Any, parse: Parser, metavar: str, help: str, **more: Any) -> Any:
    if parse is boolean:
        more["bare"] = True
    option = Option(group, optional(parse) if default is None else parse, help, metavar, **more)
    return dataclasses.field(default_factory=lambda: default, metadata={"option": option})


_task = partial(_setting, "environment")
_limit = partial(_setting, "limits (the first one reached ends the run)")
_process = partial(_setting, "processes")
_network = partial(_setting, "network", shapes_network=True)
_learning = partial(_setting, "learning")
_on_policy = partial(_setting, ON_POLICY_GROUP)
_off_policy = partial(_setting, OFF_POLICY_GROUP)
_atari = partial(_setting, ATARI_GROUP)
_tester = partial(_setting, "tester")
_files = partial(_setting, "files")
_fraction = real(0, 1)
_positive = real(0, 1e6, above=True)


# fmt: off
@dataclass(frozen=True)
class Settings:
    """A run's settings. `a3c.runtime.plan` fills in each "auto" before training starts."""

    env: Any = _task("PongNoFrameskip-v4", values.text_or_object, "ID",
        "Gymnasium id; module:Id-v0 imports your module first", short="-ev")
    env_kwargs: dict[str, Any] = _task({}, values.json_object, "JSON",
        "keyword arguments for the environment")
    backend: str = _task("auto", choice(*BACKENDS), "NAME",
        "auto (the fastest installed), gymnasium, ale or envpool")
    max_episode_length: int | None = _task(None, count(1, 10**9), "N",
        "cut episodes after N steps; none is the env's own limit, else 27,000", short="-mel")
    clip_rewards: bool = _task(False, boolean, "BOOL",
        "learn from rewards clipped to [-1, 1]; logs stay raw")
    episodic_life: bool = _task(False, boolean, "BOOL",
        "learn as if a lost life ended the episode; the game goes on")

    max_time: float | None = _limit(None, duration, "TIME", "such as 90, 90s, 10m or 2h")
    max_steps: int | None = _limit(None, count(), "N", "training steps, such as 2e6 or 2M")
    max_episodes: int | None = _limit(None, count(), "N", "whole training games")
    target_reward: float | None = _limit(None, values.target, "R",
        "the tester's mean score; 'solved' takes the env's known threshold")
    target_success: float | None = _limit(None, real(0, 1, above=True), "F",
        "the tester's success rate on a goal env")

    workers: int | None = _process(None, count(0, 4096), "N",
        "worker processes; none is one per usable core, 0 runs repeatably in one process",
        short="-w")
    envs_per_worker: int = _process(16, count(1, 65536), "K", "envs that a worker steps as a batch")
    topology: str = _process("auto", choice(*TOPOLOGIES), "NAME",
        "hogwild, actor-learner or mpi; auto follows the algorithm and the launcher")
    gpu_ids: tuple[int, ...] = _process((-1,), several(count(-1, 1023)), "ID",
        "GPUs for the learning processes, taken in turn; -1 is the CPU", short="-gp", many=True)
    seed: int = _process(1, count(0, MAX_SEED), "N", "seed of every random stream", short="-s")
    timeout: float = _process(120.0, duration, "TIME",
        "a process that makes no progress for this long counts as hung")
    max_restarts: int = _process(3, count(0, 10**6), "N",
        "restarts of one process within ten minutes before the run ends")

    model: str = _network("auto", choice(*MODELS), "NAME",
        "mlp, tiny, small, paper, nature or rl-a3c; auto is the preset's, else small or mlp")
    recurrent: bool = _network(False, boolean, "BOOL", "add an LSTM core")
    hidden_size: int = _network(64, count(1, 16384), "N",
        "units in each dense layer and in the LSTM", short="-hs")
    layers: int = _network(2, count(1, 16), "N", "hidden layers of an MLP")
    encoder: Any = _network(None, values.text_or_object, "MODULE:CLASS",
        "your own torch module in place of --model, built with the observation's shape")
    normalize_observations: bool = _network(True, boolean, "BOOL",
        "standardise each input by running statistics")
    min_observation_std: float = _network(1e-12, _positive, "X",
        "inputs that vary less than this are not magnified further", shapes_network=False)

    algo: str = _learning("a3c", choice(*ON_POLICY, *OFF_POLICY), "NAME",
        "a3c, ppo, impala, dqn, ddpg, td3 or sac", shapes_network=True)
    lr: float = _learning(1e-3, real(0, 10), "X", "learning rate", short="-l")
    ramp_steps: int | None = _learning(None, count(), "N",
        "raise the learning rate linearly from a fiftieth over this many steps a worker")
    anneal_steps: int | None = _learning(None, count(), "N",
        "lower the learning rate linearly to a tenth over this many steps")
    decay_steps: int | None = _learning(None, count(), "N",
        "divide the learning rate by the root of 1 + steps / N; suits a run of any length")
    gamma: float = _learning(0.99, _fraction, "X", "discount factor", short="-g")
    num_steps: int = _learning(8, count(1, 10**6), "N", "rollout length", short="-ns")
    distributed_step_size: tuple[int, ...] = _learning((), several(count(1, 10**6)), "N",
        "worker i takes rollout length i modulo this list", short="-dss", many=True)
    optimizer: str = _learning("adam", choice("adam", "rmsprop"), "NAME",
        "Adam or RMSprop", short="-o")
    momentum: float = _learning(0.9, real(0, 0.999), "X", "Adam's first beta")
    amsgrad: bool = _learning(False, boolean, "BOOL", "Adam's AMSGrad variant", short="-a")
    shared_optimizer: bool = _learning(True, boolean, "BOOL",
        "share the optimizer's statistics among workers", short="-so")
    whiten: bool = _learning(False, boolean, "BOOL",
        "decorrelate each layer's gradient first: slower updates, but fewer are needed")
    max_grad_norm: float = _learning(0.5, _positive, "X", "clip the gradient to this norm")

    tau: float = _on_policy(0.95, _fraction, "X", "lambda of GAE and V-trace", short="-t")
    entropy_coef: float = _on_policy(0.01, real(0, 100), "X", "entropy bonus", short="-ec")
    value_coef: float = _on_policy(0.5, real(0, 1000), "X",
        "weight of half the squared value error", short="-vc")
    normalize_advantages: bool = _on_policy(True, boolean, "BOOL",
        "standardise the advantages of each rollout")
    normalize_values: bool = _on_policy(True, boolean, "BOOL",
        "learn values in standardised units, for rewards at any scale")
    min_value_std: float = _on_policy(1e-8, _positive, "X",
        "returns that vary less than this are not magnified further")
    initial_std: float = _on_policy(0.6, real(0.01, 7), "X",
        "first spread of continuous actions, in half action ranges")
    bfloat16: bool = _on_policy(False, boolean, "BOOL",
        "train the CNN in bfloat16 if the CPU has instructions for it; weights stay float32")
    epochs: int = _on_policy(1, count(1, 1000), "N", "PPO: passes over each rollout")
    minibatches: int = _on_policy(1, count(1, 65536), "N", "PPO: gradient steps in each pass")
    clip_range: float = _on_policy(0.2, real(0, 10, above=True), "X", "PPO: ratio clipping")
    vtrace: bool = _on_policy(True, boolean, "BOOL",
        "IMPALA: correct the policy lag; turn off only to measure what it gives")
    queue_depth: int = _on_policy(2, count(1, 1024), "N",
        "IMPALA: rollouts that an actor may run ahead")
    batch_rollouts: int = _on_policy(1, count(1, 4096), "N", "IMPALA: rollouts in one update")
    actor_sync: int = _on_policy(1, count(1, 10**6), "N",
        "IMPALA: actors fetch new weights every N rollouts")

    her: str | None = _off_policy(None, values.her_strategy, "STRATEGY",
        "hindsight replay on a goal env: future, final or episode", bare="future")
    her_ratio: float = _off_policy(0.8, _fraction, "F", "share of samples that get a new goal")
    her_idle_weight: float = _off_policy(1.0, real(0.01, 1), "F",
        "how often, beside others, to replay steps after which the achieved goal stays put")
    replay_size: int = _off_policy(1_000_000, count(), "N", "steps kept, over all workers")
    save_replay: bool = _off_policy(False, boolean, "BOOL",
        "save the replay buffer at the end, so that --resume keeps it")
    batch_size: int = _off_policy(256, count(1, 10**6), "N", "samples in one update")
    warmup_steps: int = _off_policy(1000, count(0), "N", "random steps before learning starts")
    updates_per_step: float = _off_policy(0.25, real(0, 1000, above=True), "X",
        "gradient steps for each environment step")
    n_step: int = _off_policy(1, count(1, 100), "N", "rewards summed before bootstrapping")
    polyak: float = _off_policy(0.005, real(0, 1, above=True), "X",
        "how far target networks move at each update")
    epsilon: float = _off_policy(0.0, _fraction, "F", "share of random actions in training")
    exploration_steps: int = _off_policy(0, count(0), "N",
        "steps over which that share falls from 1 to --epsilon")
    action_noise: float = _off_policy(0.1, real(0, 10), "X",
        "DDPG, TD3: exploration noise, in half action ranges")
    action_penalty: float = _off_policy(0.0, real(0, 1000), "X",
        "DDPG, TD3: weight of the squared action in the actor's loss")
    temperature: float = _off_policy(0.1, _positive, "X", "SAC: first value of the entropy weight")

    skip_rate: int = _atari(4, count(1, 100), "N",
        "frames per action, for ids that skip none themselves")
    frame_size: tuple[int, int] = _atari((52, 40), several(count(16, 256), 2), "N",
        "height and width that the network sees", many=True, shapes_network=True)
    frame_stack: int = _atari(4, count(1, 16), "N", "frames in an observation", shapes_network=True)
    frame_differences: bool = _atari(False, boolean, "BOOL",
        "normalise a stack into the changes between frames and the newest frame",
        shapes_network=True)
    crop: tuple[int, int] | None = _atari(None, several(count(0, 400), 2), "ROW",
        "first screen row kept and first row dropped", many=True, shapes_network=True)
    env_config: str | None = _atari(None, values.path, "FILE",
        "take --crop from rl_a3c_pytorch's config.json", short="-evc")
    noop_max: int = _atari(30, count(0, 1000), "N", "a game starts with 1 to N idle frames")
    fire_reset: bool = _atari(False, boolean, "BOOL", "press FIRE at the start of each life")

    eval_episodes: int = _tester(10, count(1, 10**6), "N", "games in one evaluation")
    routine_episodes: int | None = _tester(None, count(1, 10**6), "N",
        "fewer games for evaluations that the budget schedules while no target is near")
    eval_interval: float | None = _tester(None, duration, "TIME",
        "evaluate at this interval, whatever it costs")
    eval_every_episodes: int | None = _tester(None, count(), "N",
        "evaluate every N training games, whatever it costs")
    eval_budget: float = _tester(0.1, real(0, 1, above=True), "F",
        "with neither schedule: the tester's share of the machine")
    eval_boost: float = _tester(1.0, real(1, 100), "F",
        "multiplies --eval-budget while a target is near")
    eval_average: float = _tester(0.0, real(0, 0.5), "F",
        "test the weights averaged over about this share of the steps so far; 0 is the latest")
    eval_greedy: bool = _tester(True, boolean, "BOOL", "test the likeliest action, not a sample")

    run_name: str | None = _files(None, values.run_name, "NAME", "none is a new name for each run")
    log_dir: str = _files("logs", values.path, "DIR", "folder for logs", short="-lg")
    save_model_dir: str = _files("trained_models", values.path, "DIR",
        "folder for models", short="-smd")
    load: bool = _files(False, boolean, "BOOL",
        "start a new run from this env's newest weights", short="-ld")
    load_model_dir: str | None = _files(None, values.path, "DIR",
        "where --load looks; none is --save-model-dir", short="-lmd")
    save_max: bool = _files(False, boolean, "BOOL",
        "replace best.pt also when its score is only matched", short="-sm")
    checkpoint_interval: float = _files(10.0, duration, "TIME", "time between saves of last.pt")
    tensorboard_logger: bool = _files(False, boolean, "BOOL",
        "also log for TensorBoard", short="-tl")
    quiet: bool = _files(False, boolean, "BOOL", "print warnings only")
    # fmt: on

    @property
    def off_policy(self) -> bool:
        return self.algo in OFF_POLICY

    @property
    def worker_count(self) -> int:
        """Processes that step training envs; the single-process mode has one."""
        return self.workers or 1

    @property
    def gpus(self) -> tuple[int, ...]:
        return tuple(gpu for gpu in self.gpu_ids if gpu >= 0)

    def rollout_length(self, worker: int) -> int:
        lengths = self.distributed_step_size or (self.num_steps,)
        return lengths[worker % len(lengths)]


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in dataclasses.fields(Settings)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


# What other trainers call the same settings.
_ELSEWHERE = {
    "learning_rate": "lr",
    "total_timesteps": "max_steps",
    "n_envs": "envs_per_worker",
    "num_envs": "envs_per_worker",
    "num_processes": "workers",
    "n_steps": "num_steps",
    "gae_lambda": "tau",
    "ent_coef": "entropy_coef",
    "vf_coef": "value_coef",
    "buffer_size": "replay_size",
    "learning_starts": "warmup_steps",
}


def nearest_setting(name: str) -> str | None:
    matches = difflib.get_close_matches(name, [*OPTIONS, *_ELSEWHERE], n=1, cutoff=0.7)
    return _ELSEWHERE.get(matches[0], matches[0]) if matches else None


def parse_settings(raw: Mapping[str, Any], origin: str = "") -> dict[str, Any]:
    """Checked values under their proper names. `origin` starts each error message."""
    parsed: dict[str, Any] = {}
    for key, value in raw.items():
        name = str(key).strip().lstrip("-").lower().replace("-", "_")
        if name not in OPTIONS:
            nearest = nearest_setting(name)
            hint = f"did you mean '{nearest}'?" if nearest else "--help lists the settings"
            if isinstance(value, dict) and not nearest:
                hint = "settings go at the top level, not in a section"
            raise BadInput(f"{origin}unknown setting {str(key)[:60]!r}; {hint}")
        if name in parsed:
            raise BadInput(f"{origin}'{name}' is set twice; keep one")
        try:
            parsed[name] = OPTIONS[name].parse(value)
        except ValueError as error:
            raise BadInput(f"{origin}{flag(name)} is {repr(value)[:60]}: {error}") from None
    return parsed
