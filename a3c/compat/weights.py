"""rl_a3c_pytorch's .dat files: bare weights, named after their game."""

import re
from pathlib import Path
from typing import Any

from torch import Tensor

from a3c.compat.settings import MODEL, nearby_crops, read_crop
from a3c.envs.lookup import EnvSource, find_env
from a3c.errors import BadInput
from a3c.policy.normalizer import Tensors

PATTERN = "*.dat"


def file_of(env: str, folder: Path) -> Path:
    return folder / f"{env.replace('/', '_')}.dat"


def is_state_dict(content: object) -> bool:
    return isinstance(content, dict) and all(
        isinstance(content.get(name), Tensor) for name in ("conv4.weight", "lstm.weight_hh")
    )


def find_game(path: Path, env: str) -> EnvSource:
    try:
        if (source := find_env(env.rpartition(":")[2], {})).atari:
            return source
    except BadInput:
        pass
    raise BadInput(
        f"{path} holds rl_a3c_pytorch's weights; name it after its game's id, as in Pong-v4.dat"
    )


def implied_settings(weights: Tensors, env: str, env_config: str | None) -> dict[str, Any]:
    implied = {"env": env, "model": MODEL, "hidden_size": weights["lstm.weight_hh"].shape[-1]}
    crops = env_config or nearby_crops()
    return implied | {"crop": read_crop(crops, env)} if crops else implied


def rename(weights: Tensors) -> Tensors:
    """A .dat file's weights under this project's names."""
    return {
        re.sub("^conv", "encoder.conv", k).replace("_linear", ""): x for k, x in weights.items()
    }
