"""What the user asked for. Imports no torch, so that a run can start loading it early."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3c.compat import settings as rl_a3c
from a3c.config.files import read_table
from a3c.config.options import Options
from a3c.config.parsing import parse_known, parse_settings
from a3c.config.settings import UNCHANGED_FRAMES
from a3c.envs.atari import atari_keywords

Layers = dict[str, dict[str, Any]]  # settings by where they came from; later ones win

# These describe how one run began, so a new run must not inherit them from its config.json.
_PARTICULAR_TO_A_RUN = ("versions", "run_name", "load", "env_config")


class Request:
    def __init__(
        self, flags: Mapping[str, Any], config: str | Path | None = None, resume: str | bool = False
    ) -> None:
        """`resume` is a run's name, or True for the newest."""
        self.resume, self._flags = resume, flags
        self._file, self._table = f"the file {config}", _read_config(config) if config else {}
        self._origin = f"{config}: "
        # The algorithm's own settings must wait until it is known.
        self.common = parse_known(self._table, self._origin)[0] | parse_known(flags)[0]

    def layers(self, options: Options) -> Layers:
        return {
            self._file: parse_settings(self._table, self._origin, options),
            "your flags": parse_settings(self._flags, "", options),
        }


def _read_config(path: str | Path) -> dict[str, Any]:
    table = read_table(path)
    rl_a3c.refuse_crops(table, path)
    if "versions" in table:
        is_atari = atari_keywords(str(table.get("env")).rpartition(":")[2])
        if "wrapper" not in table and not is_atari:  # from when only Atari games read these
            table = {key: value for key, value in table.items() if key not in UNCHANGED_FRAMES}
        return {key: value for key, value in table.items() if key not in _PARTICULAR_TO_A_RUN}
    return table
