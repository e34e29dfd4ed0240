"""What each key of Stable-Baselines3 and RL Zoo means in this project's settings.

A key that is only another name for a setting is an alias of that setting, and is not here.
"""

import ast
import math
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from a3c.config import values

Table = dict[str, Any]

_SCHEDULE_OFF = dict.fromkeys(("ramp_steps", "anneal_steps", "decay_steps", "max_kl"))
_NORMALIZED = "norm_obs", "norm_reward"
_MODELS = {"Mlp": "mlp", "Cnn": "nature", "MultiInput": "auto"}
_OPTIMIZERS = {"Adam": "adam", "RMSprop": "rmsprop", "RMSpropTFLike": "rmsprop", "SGD": "sgd"}
# Keys that carry over only with the value beside them, which is what this project always does.
_FIXED: Table = {
    **dict.fromkeys(("use_sde", "use_sde_at_warmup", "clip_vloss", "track"), False),
    **dict.fromkeys(("target_kl", "clip_range_vf", "noise_std_final", "rollout_buffer_class")),
    **dict.fromkeys(("vec_env_wrapper", "callback", "monitor_kwargs", "rollout_buffer_kwargs")),
    **dict.fromkeys(("exploration_initial_eps", "start_e"), 1),
    **dict.fromkeys(("policy_delay", "policy_frequency"), 2),
    **dict.fromkeys(("target_policy_noise", "policy_noise"), 0.2),
    **dict.fromkeys(("target_noise_clip", "noise_clip"), 0.5),
    "sde_sample_freq": -1,
    "target_entropy": "auto",
}
_IGNORED = ("optimize_memory_usage", "stats_window_size", "progress_bar", "log_interval")


@dataclass
class Run:
    """What a key's meaning can depend on.

    Attributes:
        given: All the settings, under their names and ours.
        reads: The names of the algorithm's own settings.
        lost: For each key that does not carry over exactly, what happens in its place.
    """

    given: Table
    reads: Container[str]
    lost: dict[str, str] = field(default_factory=dict)

    @property
    def has_replay(self) -> bool:
        return "replay_size" in self.reads

    @property
    def is_sac(self) -> bool:
        return "temperature" in self.reads

    @property
    def total_steps(self) -> int:
        if not self.given.get("max_steps"):
            raise ValueError("it follows the length of the run, so give --max-steps too")
        return int(self.given["max_steps"])

    def lose(self, key: str, instead: str = "") -> Table:
        """Note that the key does not carry over, and what happens `instead`. It sets nothing."""
        self.lost[key] = instead
        return {}


def _learning_rate(run: Run, value: Any) -> Table:
    """A constant, "lin_X", or a function of the share of the run that is left."""
    if callable(value):
        first, middle, last = (float(value(left)) for left in (1.0, 0.5, 0.0))
        if not (math.isclose(2 * middle, first + last) and 0 <= last <= first):
            last = first
            run.lose("learning_rate", f"it stays at {first:g}")
    else:
        first = values.real(0)(str(value).removeprefix("lin_"))
        last = 0 if is_schedule(value) else first
    falls = {"anneal_steps": run.total_steps, "anneal_to": last / first} if last < first else {}
    return {"lr": first} | _SCHEDULE_OFF | falls


def is_schedule(value: Any) -> bool:
    return callable(value) or (isinstance(value, str) and value.startswith("lin_"))


def _clip_range(run: Run, value: Any) -> Table:
    first = value(1.0) if callable(value) else value.removeprefix("lin_")
    run.lose("clip_range", f"it stays at {first}")
    return {"clip_range": first}


def _ent_coef(run: Run, value: Any) -> Table:
    if not run.is_sac:
        return {"entropy_coef": value}
    if str(value).startswith("auto"):
        return {"temperature": str(value).partition("_")[2] or 1.0}
    return {"temperature": value, "without": ["entropy-tuning"]}


def _n_envs(run: Run, value: Any) -> Table:
    """One worker steps all the envs, so that an update sees the same batch."""
    envs, workers = values.count()(value), run.given.get("workers")
    if workers is None:
        return {"envs_per_worker": envs, "workers": 1}
    if workers > 1:
        run.lose("n_envs", f"{workers} workers share the envs, and each makes its own updates")
    return {"envs_per_worker": math.ceil(envs / max(workers, 1))}


def _update_rate(run: Run, _: Any = None) -> Table:
    """train_freq counts steps of all the envs together, and -1 gradient steps is one for each."""
    default = 1 if run.is_sac or "action_noise" in run.reads else 4
    every = run.given.get("train_freq", default)
    every, *unit = every.replace(",", " ").split() if isinstance(every, str) else _listed(every)
    every, steps = values.count()(every), values.count(-1)(run.given.get("gradient_steps", 1))
    if unit == ["episode"]:
        run.lose("train_freq", "there is one update for each step, not a batch for each episode")
        return {"updates_per_step": 1}
    envs = values.count()(run.given.get("n_envs", 1))
    return {"updates_per_step": 1 if steps < 0 else steps / every / envs, "num_steps": every}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _target_update_interval(run: Run, value: Any) -> Table:
    """SAC counts it in updates. DQN counts env steps, and by default copies the weights.

    DQN's target moves only while steps are collected, so at most once for each batch of updates.
    """
    if run.is_sac:
        return {"target_period": value}
    theirs = _update_rate(run)
    rate = run.given.get("updates_per_step") or theirs["updates_per_step"]
    collected = theirs.get("num_steps", 1) * values.count()(run.given.get("n_envs", 1))
    period = max(round(max(values.count()(value), collected) * rate), 1)
    return {"target_period": period, "updates_per_step": rate, "polyak": run.given.get("tau", 1.0)}


def _normalize(run: Run, value: Any) -> Table:
    is_table = isinstance(value, dict) or str(value).lstrip().startswith(("{", "dict("))
    given = _table(value) if is_table else dict.fromkeys(_NORMALIZED, values.boolean(value))
    observations, rewards = (given.pop(key, True) for key in _NORMALIZED)
    if rewards:
        run.lose("normalize.norm_reward", "" if run.has_replay else "values are standardised")
    _lose_all(run, "normalize", given, clip_obs=10)
    settings = {"normalize_observations": observations}
    return settings if run.has_replay else settings | {"normalize_values": rewards}


def _policy(run: Run, value: Any) -> Table:
    name = _name(value).removesuffix("Policy")
    if (kind := name.removesuffix("Lstm")) not in _MODELS:
        return run.lose("policy", "see --encoder")
    return {"model": _MODELS[kind]} | ({"recurrent": True} if kind != name else {})


def _net_arch(run: Run, value: Any) -> Table:
    """A list of widths, or a table with one list for the actor and one for the critic."""
    parts = _listed(_literal(value) if isinstance(value, str) else value)
    shared = [x for x in parts if not isinstance(x, dict)]
    heads = [shared + list(x) for part in parts if isinstance(part, dict) for x in part.values()]
    widths = max(heads, key=len, default=shared)
    if "Cnn" in _name(run.given.get("policy")):
        return run.lose("net_arch") if widths else {}
    if len(set(widths)) > 1 or any(head != widths for head in heads):
        run.lose("net_arch", f"there are {len(widths)} layers of {max(widths)} units")
    return {"layers": len(widths)} | ({"hidden_size": max(widths)} if widths else {})


def _policy_kwargs(run: Run, value: Any) -> Table:
    given, settings = _table(value), dict[str, Any]()
    if (widths := given.pop("net_arch", None)) is not None:
        settings |= _net_arch(run, widths)
    uses_sde = values.boolean(run.given.get("use_sde", False))  # its std has another meaning
    if "log_std_init" in given and "initial_std" in run.reads and not uses_sde:
        settings["initial_std"] = math.exp(given.pop("log_std_init"))
    if _name(given.get("optimizer_class")) in _OPTIMIZERS:
        settings["optimizer"] = _OPTIMIZERS[_name(given.pop("optimizer_class"))]
    optimizer = _table(given.pop("optimizer_kwargs", None))
    if "eps" in optimizer:
        settings["optimizer_epsilon"] = optimizer.pop("eps")
    activation = "ReLU" if run.has_replay else "Tanh"
    given |= {"activation_fn": _name(given.get("activation_fn", activation))} | optimizer
    _lose_all(run, "policy_kwargs", given, activation_fn=activation, ortho_init=True, n_critics=2)
    return settings


def _replay_buffer_class(run: Run, value: Any) -> Table:
    if _name(value) == "HerReplayBuffer":
        return {"her": "future", "her_ratio": 0.8} | _her(run.given.get("replay_buffer_kwargs"))
    return {} if value is None else run.lose("replay_buffer_class")


def _replay_buffer_kwargs(run: Run, value: Any) -> Table:
    read = "goal_selection_strategy", "n_sampled_goal", "copy_info_dict"
    rest = {key: x for key, x in _table(value).items() if key not in read}
    same = {"online_sampling": True, "handle_timeout_termination": True}
    _lose_all(run, "replay_buffer_kwargs", rest, **same)
    return _her(value)


def _her(keywords: Any) -> Table:
    given, settings = _table(keywords), dict[str, Any]()
    if "goal_selection_strategy" in given:
        settings["her"] = given["goal_selection_strategy"]
    if "n_sampled_goal" in given:
        settings["her_ratio"] = given["n_sampled_goal"] / (given["n_sampled_goal"] + 1)
    return settings


def _noise_type(run: Run, value: Any) -> Table:
    if value is not None and "normal" not in str(value):
        run.lose("noise_type", "the noise is Gaussian")
    return {"action_noise": 0.0} if value is None else {}


def _action_noise(run: Run, value: Any) -> Table:
    """None, or an ActionNoise, which has a standard deviation for each action."""
    if value is None:
        return {"action_noise": 0.0} if "action_noise" in run.reads else {}
    if not hasattr(value, "_sigma"):
        raise ValueError("expected a number, None or a NormalActionNoise")
    stds = [float(x) for x in getattr(value._sigma, "flat", _listed(value._sigma))]
    if type(value).__name__ != "NormalActionNoise" or len(set(stds)) > 1:
        run.lose("action_noise", f"the noise is Gaussian, with a std of {max(stds):g}")
    return {"action_noise": max(stds)}


def _device(run: Run, value: Any) -> Table:
    kind, _, index = str(value).partition(":")
    if kind not in ("auto", "cpu", "cuda"):
        return run.lose("device", "it trains on the CPU")
    return {"gpu_ids": index or 0} if kind == "cuda" else {}


def _anneal_lr(run: Run, value: Any) -> Table:
    """CleanRL's name for a linear schedule."""
    falls = {"anneal_steps": run.total_steps, "anneal_to": 0.0} if values.boolean(value) else {}
    return _SCHEDULE_OFF | falls


def _fixed(key: str) -> Callable[[Run, Any], Table]:
    def translate(run: Run, value: Any) -> Table:
        is_same = value == _FIXED[key] or values.word(value) == values.word(_FIXED[key])
        return {} if is_same else run.lose(key)

    return translate


def _lose_all(run: Run, key: str, given: Table, **same: Any) -> None:
    """Lose each entry of a nested table, unless it has the value in `same`, which is ours too."""
    for name, value in given.items():
        if value is not None and (name not in same or value != same[name]):
            run.lose(f"{key}.{name}")


def _name(value: Any) -> str:
    """The name of a class that is given as itself, or as text such as "nn.ReLU"."""
    return str(getattr(value, "__name__", value)).rpartition(".")[2]


def _table(value: Any) -> Table:
    table = _literal(value) if isinstance(value, str) else value
    if not isinstance(table, dict | None):
        raise ValueError("expected a table, such as dict(net_arch=[64, 64])")
    return dict(table or {})


def _literal(text: str) -> Any:
    """Read Python text without running it. `dict(...)` is a table, and other code stays text."""

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="dict"), args=[]):
                return {x.arg: read(x.value) for x in node.keywords}
            case ast.Dict():
                return {x and read(x): read(y) for x, y in zip(node.keys, node.values, strict=True)}
            case ast.List() | ast.Tuple():
                return [read(x) for x in node.elts]
            case ast.Name(id="true" | "false" | "null"):  # JSON, from a flag
                return {"true": True, "false": False}.get(node.id)
            case ast.Constant() | ast.UnaryOp():
                return ast.literal_eval(node)
        return ast.unparse(node)

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("expected Python text, such as dict(net_arch=[64, 64])") from None


# For each key: the settings that it stands for. The first is its counterpart, and any others
# follow from it. Where two keys give the same setting, the one that is later here wins.
KEYS: dict[str, Callable[[Run, Any], Table]] = {
    "learning_rate": _learning_rate,
    "anneal_lr": _anneal_lr,
    "clip_range": _clip_range,  # only as a schedule; a number is our own setting
    "n_steps": lambda run, x: {"n_step" if run.has_replay else "num_steps": x},
    "tau": lambda run, x: {"polyak" if run.has_replay else "gae_lambda": x},
    "vf_coef": lambda run, x: {"value_coef": 2 * values.real(0)(x)},  # ours weighs half the error
    "ent_coef": _ent_coef,
    "use_rms_prop": lambda run, x: {"optimizer": "rmsprop" if values.boolean(x) else "adam"},
    "rms_prop_eps": lambda run, x: {"optimizer_epsilon": x},
    "n_envs": _n_envs,
    "train_freq": _update_rate,
    "gradient_steps": _update_rate,
    "target_update_interval": _target_update_interval,
    "exploration_fraction": lambda run, x: {
        "exploration_steps": round(values.fraction(x) * run.total_steps)
    },
    "noise_std": lambda run, x: {"action_noise": x},
    "noise_type": _noise_type,
    "action_noise": _action_noise,  # a number is our own setting
    "normalize": _normalize,
    "policy": _policy,
    "net_arch": _net_arch,
    "policy_kwargs": _policy_kwargs,
    "replay_buffer_class": _replay_buffer_class,
    "replay_buffer_kwargs": _replay_buffer_kwargs,
    "device": _device,
    "verbose": lambda run, x: {"quiet": not values.count(0)(x)},
    "tensorboard_log": lambda run, x: {"tensorboard_logger": x is not None},
    **{key: lambda run, x: {} for key in _IGNORED},
    **{key: _fixed(key) for key in _FIXED},
}
