"""Short labels that tell settings apart, such as "algo=ppo lr=0.001"."""

import json
from collections.abc import Container, Mapping, Sequence
from typing import Any

from a3c.config import values
from a3c.reporting.runs import Run, plain

# Each of these changes the defaults of other settings, which a label then need not repeat.
_LEADING = ("algo", "recurrent", "model", "max_steps", "max_episodes", "max_time")
# A sweep derives these from the limit.
_SCHEDULES = ("eval_every_steps", "eval_every_episodes", "eval_interval")


def label(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={shown(value)}" for name, value in settings.items())


def shown(value: Any) -> str:
    """A setting's value as a flag would take it, with no loss of precision."""
    value = plain(value)
    if isinstance(value, dict) or (isinstance(value, list) and list in map(type, value)):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    if isinstance(value, float) and float(values.shown(value)) != value:
        return repr(value)
    return values.shown(tuple(value) if isinstance(value, list) else value)


def distinct_labels(runs: Sequence[Run], only: Container[str] | None = None) -> list[str]:
    """Label each run with the settings in which it differs from the others.

    A value that the user gave is compared with every run's. A preset is compared only among
    runs with the same algorithm, network and limits. `only` restricts the settings.
    """
    kept = [{k: x for k, x in run.setting.items() if only is None or k in only} for run in runs]
    everyone, labels = list(map(flattened, kept)), []
    names = dict.fromkeys([*_LEADING, *(name for setting in everyone for name in setting)])
    for run, setting in zip(runs, everyone, strict=True):
        peers, different, given = everyone, {}, run.given.keys() - _SCHEDULES
        for name in names:
            value = setting.get(name)
            is_chosen = value is not None and (name in given or name.startswith("env"))
            if any(other.get(name) != value for other in (everyone if is_chosen else peers)):
                different[name] = value
            if name in _LEADING:
                peers = [peer for peer in peers if peer.get(name) == value]
        labels.append(label(different or {"algo": run.setting["algo"]}))
    # Labels can still be equal: a seed may be repeated, and 1 reads like "1".
    return [x if labels.count(x) == 1 else f"{x} ({i})" for i, x in enumerate(labels, 1)]


def flattened(setting: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with each key of `env_kwargs` as a setting named `env.KEY`."""
    keywords = {f"env.{key}": value for key, value in setting["env_kwargs"].items()}
    return {name: x for name, x in setting.items() if name != "env_kwargs"} | keywords
