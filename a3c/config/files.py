"""Reading the user's config files."""

import json
import tomllib
from pathlib import Path
from typing import Any

from a3c.config.settings import parse_settings
from a3c.errors import BadInput

MAX_CONFIG_BYTES = 1 << 20
# These describe how one run began, so a new run must not inherit them from its config.json.
_PARTICULAR_TO_A_RUN = ("versions", "run_name", "load", "env_config")


def read_table(path: str | Path) -> dict[str, Any]:
    """The top-level table of a TOML or JSON file."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for key, value in pairs:
            if key in table:
                raise ValueError(f"{key!r} is set twice")
            table[key] = value
        return table

    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; check the path") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise BadInput(f"{path} is over 1 MiB, too large for a config file; check the path")
    if Path(path).suffix.lower() in (".yaml", ".yml", ".ini"):
        raise BadInput(f"{path} is in a format that is not read; write it as TOML or JSON")
    kind = "JSON" if Path(path).suffix.lower() == ".json" else "TOML"
    try:
        text = data.decode(json.detect_encoding(data))
        if kind == "JSON" or text.lstrip().startswith("{"):
            kind = "JSON"
            table = json.loads(text, object_pairs_hook=without_repeats)
        else:
            table = tomllib.loads(text)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid {kind}: {error}; correct the file") from None
    if not isinstance(table, dict):
        raise BadInput(f'{path} must hold one object of settings, such as {{"lr": 0.001}}')
    return table


def read_settings(path: str | Path) -> dict[str, Any]:
    table = read_table(path)
    if holds_crops(table):
        raise BadInput(f"{path} holds rl_a3c_pytorch's crops; pass it with --env-config")
    if "versions" in table:
        table = {key: value for key, value in table.items() if key not in _PARTICULAR_TO_A_RUN}
    return parse_settings(table, f"{path}: ")


def holds_crops(table: dict[str, Any]) -> bool:
    return any(isinstance(entry, dict) and "crop1" in entry for entry in table.values())


def read_crop(path: str | Path, env_id: str) -> tuple[int, int]:
    """The rows that an rl_a3c_pytorch config.json keeps for this game."""
    table = read_table(path)
    names = [name for name in table if name.lower() in env_id.lower()]
    name = max(names, key=len, default="Default")
    entry = table.get(name)
    if not isinstance(entry, dict) or not all(
        type(entry.get(key)) is int for key in ("crop1", "crop2")
    ):
        raise BadInput(
            f"{path} needs an entry for {env_id} or 'Default' with whole numbers, such as "
            '{"Default": {"crop1": 34, "crop2": 34}}'
        )
    rows = [entry["crop1"], entry["crop2"] + 160]
    crop: tuple[int, int] = parse_settings({"crop": rows}, f"{path}, entry {name}: ")["crop"]
    return crop
