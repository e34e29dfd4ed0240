"""From settings as the user typed them to checked values under their proper names."""

import difflib
from collections.abc import Mapping
from typing import Any

from a3c.config.options import Options, flag
from a3c.config.settings import OPTIONS
from a3c.errors import BadInput

# Other trainers' settings that mean something else than ours, and the nearest that there is.
_NEAREST = {
    **dict.fromkeys(("n_envs", "num_envs"), "envs_per_worker"),
    **dict.fromkeys(("train_freq", "train_frequency", "gradient_steps"), "updates_per_step"),
    **dict.fromkeys(("target_update_interval", "target_network_frequency"), "polyak"),
    **dict.fromkeys(("policy_kwargs", "net_arch"), "hidden_size"),
    **dict.fromkeys(("policy_lr", "q_lr"), "lr"),
    **dict.fromkeys(("verbose", "progress_bar"), "quiet"),
    "normalize": "normalize_observations",
    "noise_std": "action_noise",
    "num_processes": "workers",
    "exploration_fraction": "exploration_steps",
    "anneal_lr": "anneal_steps",
    "log_std_init": "initial_std",
    "alpha": "temperature",
    "eval_freq": "eval_interval",
    "policy": "model",
    "device": "gpu_ids",
    "exp_name": "run_name",
    "tensorboard_log": "tensorboard_logger",
}
_UNSUPPORTED = (
    *("use_sde", "sde_sample_freq", "target_kl", "clip_range_vf", "clip_vloss"),
    *("exploration_initial_eps", "start_e", "policy_delay", "policy_frequency"),
    *("target_policy_noise", "policy_noise", "target_noise_clip", "noise_clip", "track"),
)


def parse_settings(
    raw: Mapping[str, Any], origin: str = "", options: Options = OPTIONS
) -> dict[str, Any]:
    """Parse every setting, and refuse any that is not in `options`. `origin` starts each error."""
    parsed, unknown = parse_known(raw, origin, options)
    for key, value in unknown.items():
        raise BadInput(f"{origin}unknown setting {key[:60]!r}; {_hint(key, value, options)}")
    return parsed


def parse_known(
    raw: Mapping[str, Any], origin: str = "", options: Options = OPTIONS
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parsed settings that are in `options`, and all the others unchanged."""
    names, parsed, unknown = _spellings(options), {}, {}
    for key, value in raw.items():
        if (name := names.get(_normalised(str(key)))) is None:
            unknown[str(key)] = value
            continue
        if name in parsed:
            raise BadInput(f"{origin}'{name}' is set twice; keep one")
        try:
            parsed[name] = options[name].parse(value)
        except ValueError as error:
            spelt = flag(_normalised(str(key)))
            raise BadInput(f"{origin}{spelt} is {repr(value)[:60]}: {error}") from None
    return parsed, unknown


def _normalised(key: str) -> str:
    return key.strip().lstrip("-").lower().replace("-", "_")


def _spellings(options: Options) -> dict[str, str]:
    aliases = {alias: name for name, option in options.items() for alias in option.aliases}
    return aliases | {_normalised(name): name for name in options}


def _hint(key: str, value: Any, options: Options) -> str:
    def spelt(name: str) -> str:
        return flag(name) if key.startswith("-") else f"'{name}'"

    name, known = _normalised(key), [*_spellings(options), "config", "resume"]
    if name in _UNSUPPORTED:
        return "a3c has nothing like it, so leave it out"
    if name in _NEAREST:
        return f"the nearest is {spelt(_NEAREST[name])}, whose meaning --help-all gives"
    if matches := difflib.get_close_matches(name, set(known) - {name}, n=1, cutoff=0.7):
        return f"did you mean {spelt(matches[0])}?"
    if isinstance(value, dict):
        return "settings go at the top level, not in a section"
    return "--help-all lists the settings"
