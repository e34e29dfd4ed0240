"""Reading the user's config files."""

import json
import tomllib
from pathlib import Path
from typing import Any

from a3c.errors import BadInput

MAX_CONFIG_BYTES = 1 << 20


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
