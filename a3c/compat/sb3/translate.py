"""Turning the settings that are given in Stable-Baselines3's names into this project's.

Throughout this package, "their" and "theirs" mean Stable-Baselines3's and RL Zoo's.
"""

import contextlib
import numbers
from collections.abc import Container, Mapping
from typing import Any

from a3c.compat.sb3.defaults import ALGORITHM_NAMES, DEFAULTS
from a3c.compat.sb3.keys import KEYS, Run, is_schedule
from a3c.config.options import Options
from a3c.config.parsing import normalised, parse_settings
from a3c.config.sources import Choices, Source
from a3c.errors import BadInput

_DEFAULTS_LABEL = "Stable-Baselines3's defaults"


def parse_with_their_keys(raw: Mapping[str, Any], origin: str, options: Options) -> dict[str, Any]:
    """Like `parse_settings`, but their keys pass unparsed, for `translate`."""
    names = {key: normalised(str(key)).replace("num_envs", "n_envs") for key in raw}
    theirs = {names[key]: x for key, x in raw.items() if _is_theirs(names[key], x, options)}
    ours = {key: x for key, x in raw.items() if names[key] not in theirs}
    return parse_settings(ours, origin, options) | {k: _as_number(x) for k, x in theirs.items()}


def _as_number(value: Any) -> Any:
    """Convert a flag's text to a number if it is one, as a config file would give it."""
    for kind in (int, float) * isinstance(value, str):
        with contextlib.suppress(ValueError):
            return kind(value)
    return value


def _is_theirs(name: str, value: Any, options: Options) -> bool:
    if name == "action_noise":  # theirs is an object or None, and ours a number
        return not isinstance(value, numbers.Real | str)
    return name in KEYS and (name not in options or is_schedule(value))


def translate(
    requested: Choices, saved: Mapping[str, Any], reads: Container[str], options: Options
) -> tuple[Choices, list[str]]:
    """Replace their keys by the settings that have the same effect.

    A configuration with the key `policy`, or for `a2c`, is taken as complete: a missing key gets
    their default, and the rules that their algorithm lacks are off.

    Args:
        requested: The user's choices, parsed by `parse_with_their_keys`.
        saved: The values that come from a resumed or loaded run.
        reads: The names of the algorithm's own settings.
        options: All the settings.

    Returns:
        The choices in this project's names, and a warning if some keys cannot carry over.
    """
    if 0.5 < (polyak := requested.given.get("polyak", 0)) < 1:
        raise BadInput(
            f"--polyak {polyak:g} would all but replace the target networks at each update. If it "
            f"is the share that is kept, as in Spinning Up, use --polyak {1 - polyak:g}; if it is "
            f"the share that is replaced, use --tau {polyak:g}"
        )
    algo = {**saved, **requested.flat}.get("algo", "a3c")
    is_complete = "policy" in requested or algo in ALGORITHM_NAMES
    defaults = _defaults(algo, requested.flat, saved) if is_complete else {}
    everything = Choices().set(defaults, Source.REMEMBERED, _DEFAULTS_LABEL).apply(requested)
    run, result = Run({**saved, **everything.flat}, reads), Choices()
    without = ["all"] * is_complete
    # Layer by layer, so that a flag in either project's names overrides the file.
    for label in dict.fromkeys(choice.label for choice in everything.values()):
        layer = {name: choice for name, choice in everything.items() if choice.label == label}
        theirs = [x for x in KEYS if x in layer and _is_theirs(x, layer[x].value, options)]
        for key in theirs:
            value, source, _ = layer.pop(key)
            settings = _translate_key(key, value, run, options)
            without += settings.pop("without", ())
            for place, (name, x) in enumerate(settings.items()):
                # Only the first is the key's counterpart. The user did not ask for the others,
                # so they get no warning if they have no effect.
                result.set({name: x}, Source.REMEMBERED if place else source, label)
                if not place and name in layer and layer[name].value != x:
                    run.lose(key, f"{name} is given too")
        result.apply(layer)
    if without:
        all_without = dict.fromkeys([*run.given.get("without", ()), *without])
        result.set({"without": tuple(all_without)}, Source.REMEMBERED, _DEFAULTS_LABEL)
    lost = "; ".join(f"{key} ({x})" if x else key for key, x in run.lost.items())
    return result, [f"These settings of Stable-Baselines3 cannot carry over: {lost}."] * bool(lost)


def _defaults(algo: Any, given: Mapping[str, Any], saved: Mapping[str, Any]) -> dict[str, Any]:
    defaults = dict(DEFAULTS.get(algo, {}))
    if saved or "Cnn" in str(given.get("policy")) or "net_arch" in str(given.get("policy_kwargs")):
        defaults.pop("net_arch", None)
    if not {**saved, **given}.get("max_steps"):
        defaults.pop("exploration_fraction", None)
    return defaults


def _translate_key(key: str, value: Any, run: Run, options: Options) -> dict[str, Any]:
    try:
        return {name: options[name].parse(x) for name, x in KEYS[key](run, value).items()}
    except (ValueError, TypeError, OverflowError) as error:
        raise BadInput(f"{key} is {repr(value)[:60]}: {error}") from None
