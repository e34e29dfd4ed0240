"""Tuned settings, as data: common.toml, then one file for each algorithm.

A file's tables apply from the general to the particular: `default`, the traits of the env
(`continuous`, `image`, `atari`, `goal`), `recurrent`, `env.NAME`, then `model.NAME`.
NAME is the env's id without its version, or the name of an Atari game's ROM. A table may
name a `model`, which holds unless the user chose a model, an encoder or an LSTM. Last comes
`recurrent_model.NAME`, for a model with an LSTM.
"""

import tomllib
from collections.abc import Sequence
from importlib import resources
from typing import Any

from a3c.config.settings import parse_settings

# DDPG is TD3 with parts turned off, and shares its settings.
_FILES = {"ddpg": "td3"}


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))


def preset(algo: str, traits: Sequence[str], env_name: str, model: str) -> dict[str, Any]:
    files = [_read("common"), _read(_FILES.get(algo, algo))]
    tables = [file.get(trait, {}) for trait in ("default", *traits) for file in files]
    sections = [("env", env_name), ("model", model)]
    if "recurrent" in traits:
        sections.append(("recurrent_model", model))
    for section, key in sections:
        tables += [file.get(section, {}).get(key, {}) for file in files]
    return parse_settings({key: value for table in tables for key, value in table.items()})


def solved_score(env_name: str) -> float | None:
    """For envs whose registration names no reward threshold."""
    score: float | None = _read("common")["solved"].get(env_name)
    return score
