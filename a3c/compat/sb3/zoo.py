"""RL Zoo's files of hyperparameters, which have a section for each env."""

import re
from pathlib import Path
from typing import Any

from a3c.envs.atari.game import atari_keywords
from a3c.errors import BadInput

Table = dict[str, Any]

# RL Zoo names each file after its algorithm.
_FILES = {name: name for name in ("a2c", "ppo", "dqn", "sac", "td3", "ddpg")} | {"ppo_lstm": "ppo"}
# The arguments of AtariWrapper, and the settings that do the same.
_ATARI_WRAPPER = {
    "noop_max": "noop_max",
    "frame_skip": "skip_rate",
    "terminal_on_life_loss": "episodic_life",
    "clip_reward": "clip_rewards",
}


def read(table: Table, path: str | Path, env: Any) -> Table:
    """Return the settings of a config file for `env`. Any other kind of file stays as it is."""
    tables = {str(name): x for name, x in table.items() if isinstance(x, dict)}
    sections = {name: x for name, x in tables.items() if not name.lower().endswith("kwargs")}
    is_zoo = any("policy" in x or "n_timesteps" in x for x in sections.values())
    if table and len(sections) == len(table) and (is_zoo or _id(env) in sections):
        if env is None and len(sections) == 1:
            env = next(iter(sections))
        table = sections[_section(list(sections), env, path)] | {"env": env}
        if "policy" in table and (algo := _FILES.get(Path(path).stem.lower())):
            table.setdefault("algo", algo)
    return _without_atari_wrapper(table, path)


def _id(env: Any) -> str:
    return env.rpartition(":")[2] if isinstance(env, str) else ""


def _section(names: list[str], env: Any, path: str | Path) -> str:
    """The env's own section, else Atari's, else that of another version, else the default."""
    own = _id(env)
    versions = [x for x in names if re.sub(r"-v\d+$", "", x) == re.sub(r"-v\d+$", "", own)]
    only = names if len(names) == 1 and callable(env) else []
    for name in (own, *["atari"] * bool(atari_keywords(own)), *versions, "default", *only):
        if name in names and env is not None:
            return name
    raise BadInput(
        f"{path} has a section for each env, and none for {own or 'this one'}; "
        f"give --env one of {', '.join(names)[:300]}, or add a section"
    )


def _without_atari_wrapper(table: Table, path: str | Path) -> Table:
    """Atari's preprocessing is built in, so AtariWrapper becomes the settings that equal it."""
    listed = table.get("env_wrapper")
    wrappers = listed if isinstance(listed, list) else [listed]
    if not (found := [x for x in wrappers if ".AtariWrapper" in str(x)]):
        return table
    arguments = dict(next(iter(found[0].values())) or {}) if isinstance(found[0], dict) else {}
    size = arguments.pop("screen_size", 84)
    if unknown := sorted(arguments.keys() - _ATARI_WRAPPER.keys()):
        raise BadInput(f"{path}: AtariWrapper's {', '.join(unknown)} cannot carry over; drop it")
    settings = {_ATARI_WRAPPER[name]: x for name, x in arguments.items()}
    settings |= {"frame_size": [size, size], "crop": None, "fire_reset": True}
    return settings | table | {"env_wrapper": [x for x in wrappers if x not in found]}
