"""Telling settings apart: which runs are seeds of one, and what to call it."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from a3c.algorithms.base import Algorithm
from a3c.algorithms.lookup import built_in, options_for
from a3c.algorithms.presets import COMMON
from a3c.config import values
from a3c.config.parsing import parse_known

# Runs that differ only in these are seeds of one setting.
INCIDENTAL = frozenset(
    {
        *("seed", "run_name", "log_dir", "save_model_dir", "versions", "quiet"),
        *("tensorboard_logger", "checkpoint_interval", "keep_every_steps", "save_replay"),
        *("timeout", "max_restarts", "origins"),
    }
)
# Each of these changes the defaults of others, which a label then need not repeat.
_LEADING = ("algo", "recurrent", "model", "max_steps", "max_episodes", "max_time")
_SCHEDULES = ("eval_every_steps", "eval_every_episodes", "eval_interval")  # follow from the limit


def label(chosen: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={shown(value)}" for name, value in chosen.items())


def shown(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    if isinstance(value, float) and float(values.shown(value)) != value:
        return repr(value)
    return values.shown(tuple(value) if isinstance(value, list) else value)


def differences(settings: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For each setting, the values that tell it from the others."""
    everyone, told = list(map(_flattened, settings)), []
    names = dict.fromkeys([*_LEADING, *(name for setting in everyone for name in setting)])
    for setting in everyone:
        peers, own = everyone, {}
        for name in names:
            value = setting.get(name)
            others = peers if _may_follow(name, value, setting["algo"]) else everyone
            if any(other.get(name) != value for other in others):
                own[name] = value
            if name in _LEADING:
                peers = [peer for peer in peers if peer.get(name) == value]
        told.append(own or {"algo": setting["algo"]})
    return told


def _flattened(setting: Mapping[str, Any]) -> dict[str, Any]:
    keywords = {f"env.{key}": value for key, value in setting["env_kwargs"].items()}
    return {name: x for name, x in setting.items() if name != "env_kwargs"} | keywords


def _may_follow(name: str, value: Any, algo: str) -> bool:
    """Whether a run could have this value though its user never chose it."""
    if value is None or name in _SCHEDULES:
        return True
    if (stock := _stock_values(algo).get(name)) is None:  # of the user's env, or their algorithm
        return not name.startswith("env.")
    return "auto" in stock or shown(value) in stock


@functools.cache
def _stock_values(algo: str) -> dict[str, set[str]]:
    algorithm = built_in().get(algo, Algorithm)  # a name from a log is never imported
    options = options_for(algorithm)
    stock = {name: {shown(option.default)} for name, option in options.items()}
    for table in (*COMMON.values(), *algorithm.presets.values()):
        for name, value in parse_known(table, "", options)[0].items():
            stock[name].add(shown(value))
    return stock
