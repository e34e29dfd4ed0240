"""What the user asked for. Imports no torch, so that a run can start loading it early."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3c import system
from a3c.compat import settings as rl_a3c
from a3c.config.files import read_table
from a3c.config.options import Options
from a3c.config.parsing import parse_known, parse_settings
from a3c.config.settings import UNCHANGED_FRAMES
from a3c.envs.atari.game import atari_keywords
from a3c.planning.origins import PARTICULAR_TO_A_RUN, Origins

Layers = dict[str, dict[str, Any]]  # settings by where they came from; later ones win


class Request:
    def __init__(
        self,
        flags: Mapping[str, Any],
        config: str | Path | None = None,
        resume: str | bool = False,
        ranks: int | None = None,
    ) -> None:
        """`resume` is a run's name, or True for the newest. `ranks` are MPI's."""
        self.resume, self._flags, self.ranks = resume, flags, ranks or system.launched_ranks()
        table = read_table(config) if config else {}
        rl_a3c.refuse_crops(table, config or "")
        self._is_a_runs, self._origins = "versions" in table, Origins.read(table)
        self._file, self._table = (
            f"the file {config}",
            _new_run(table) if self._is_a_runs else table,
        )
        self._origin = f"{config}: "
        machine = self._origins.machine if self._origins else {}
        kept = {k: x for k, x in self._table.items() if k not in machine or x != machine[k]}
        # The algorithm's own settings must wait until it is known.
        self.common = parse_known(kept, self._origin)[0] | parse_known(flags)[0]

    def layers(self, options: Options) -> Layers:
        """All that may be the user's own."""
        asked, copied = self.asked_and_copied(options)
        return copied | asked if self.copies_all else asked

    def asked_and_copied(self, options: Options) -> tuple[Layers, Layers]:
        """What the user asked for, and what was only chosen for the run whose config.json it is."""
        table = parse_settings(self._table, self._origin, options)
        flags, chosen = parse_settings(self._flags, "", options), dict[str, Any]()
        if self._origins:
            table, chosen = self._origins.split(table, flags, options)
        elif self._is_a_runs:  # it does not say, so it keeps its values
            chosen = {name: x for name, x in table.items() if x == options[name].default}
            table = {name: x for name, x in table.items() if name not in chosen}
            if flags.get("algo", algo := (chosen | table).get("algo")) != algo:
                table.pop("topology", None)
        return {self._file: table, "your flags": flags}, {f"the run in {self._file}": chosen}

    @property
    def copies_all(self) -> bool:
        """Whether it takes a run's config.json that does not say what was asked for."""
        return self._is_a_runs and not self._origins


def _new_run(table: dict[str, Any]) -> dict[str, Any]:
    """What a new run takes from a run's config.json."""
    is_atari = atari_keywords(str(table.get("env")).rpartition(":")[2])
    if "wrapper" not in table and not is_atari:  # from when only Atari games read these
        table = {key: value for key, value in table.items() if key not in UNCHANGED_FRAMES}
    return {key: value for key, value in table.items() if key not in PARTICULAR_TO_A_RUN}
