"""From settings as the user typed them to checked values under their proper names."""

import difflib
from collections.abc import Mapping
from typing import Any

from a3c.config.options import Options, flag
from a3c.config.settings import OPTIONS
from a3c.errors import BadInput

# Names from other trainers, and the setting that does the same job, perhaps in other units.
# Training translates more of them before they get here: see compat/sb3.
_COUNTERPARTS = {
    **dict.fromkeys(("learning_rate", "policy_lr", "q_lr"), "lr"),
    **dict.fromkeys(("max_episode_steps", "time_limit"), "max_episode_length"),
    **dict.fromkeys(("save_freq", "checkpoint_freq"), "keep_every_steps"),
    "n_steps": "num_steps",
    "ent_coef": "entropy_coef",
    "vf_coef": "value_coef",
    "tau": "polyak",
    "train_frequency": "updates_per_step",
    "target_network_frequency": "target_period",
    "num_processes": "workers",
    "log_std_init": "initial_std",
    "alpha": "temperature",
    "eval_freq": "eval_every_steps",
    "norm_reward": "normalize_values",
    "clip_reward": "clip_rewards",
    "n_sampled_goal": "her_ratio",
    "features_extractor_class": "encoder",
    "reward_threshold": "target_reward",
    "exp_name": "run_name",
    "clip_obs": None,
}


def parse_settings(
    raw: Mapping[str, Any], origin: str = "", options: Options = OPTIONS
) -> dict[str, Any]:
    """Parse every setting, and refuse any that is not in `options`. `origin` starts each error."""
    parsed, unknown = parse_known(raw, origin, options)
    if hints := [f"unknown setting {k[:60]!r}; {_hint(k, x, options)}" for k, x in unknown.items()]:
        raise BadInput(origin + ". Also: ".join(hints[:20]))
    return parsed


def parse_known(
    raw: Mapping[str, Any], origin: str = "", options: Options = OPTIONS
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parsed settings that are in `options`, and all the others unchanged."""
    names, parsed, unknown = _spellings(options), {}, {}
    for key, value in raw.items():
        if (name := names.get(normalised(str(key)))) is None:
            unknown[str(key)] = value
            continue
        if name in parsed:
            raise BadInput(f"{origin}'{name}' is set twice; keep one")
        try:
            parsed[name] = options[name].parse(value)
        except ValueError as error:
            spelt = flag(normalised(str(key)))
            raise BadInput(f"{origin}{spelt} is {repr(value)[:60]}: {error}") from None
    return parsed, unknown


def normalised(key: str) -> str:
    return key.strip().lstrip("-").lower().replace("-", "_")


def _spellings(options: Options) -> dict[str, str]:
    aliases = {alias: name for name, option in options.items() for alias in option.aliases}
    return aliases | {normalised(name): name for name in options}


def _hint(key: str, value: Any, options: Options) -> str:
    def spelt(name: str) -> str:
        return flag(name) if key.startswith("-") else f"'{name}'"

    name, known = normalised(key), [*_spellings(options), "config", "resume"]
    if ours := _COUNTERPARTS.get(name):
        return f"its counterpart here is {spelt(ours)}, whose meaning --help-all gives"
    if name in _COUNTERPARTS:
        return "a3c has no setting for it, so leave it out"
    if matches := difflib.get_close_matches(name, set(known) - {name}, n=1, cutoff=0.7):
        return f"did you mean {spelt(matches[0])}?"
    if isinstance(value, dict):
        return "settings go at the top level, not in a section"
    return "--help-all lists the settings"
