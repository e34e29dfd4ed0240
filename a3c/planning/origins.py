"""What was asked for, kept apart from what was chosen, in config.json and in model files."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from a3c.config.options import Options
from a3c.config.settings import Settings

KEY = "origins"
# These describe how one run began, so a new run must not inherit them from its config.json.
PARTICULAR_TO_A_RUN = ("versions", KEY, "run_name", "load", "env_config")
# With another value for one of these, other presets apply.
_SELECT_PRESETS = ("algo", "env", "wrapper", "model", "recurrent", "encoder")


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON gives them back."""
    plain = Settings(**values).to_plain()
    plain["gae_lambda"] = plain["tau"]
    return dict(json.loads(json.dumps({name: plain[name] for name in values})))


@dataclass(frozen=True)
class Origins:
    """Each is a table of values. A setting in none of them had its default."""

    asked: dict[str, Any] = field(default_factory=dict)
    presets: dict[str, Any] = field(default_factory=dict)
    machine: dict[str, Any] = field(default_factory=dict)  # chosen anew at each start

    @classmethod
    def of(
        cls, settings: Settings, asked: Iterable[str], machine: Iterable[str], options: Options
    ) -> "Origins":
        values = {k: x for k, x in _plain(settings.flat).items() if k not in PARTICULAR_TO_A_RUN}
        defaults = _plain({name: option.default for name, option in options.items()})
        automatic = {name: values.pop(name) for name in sorted(machine)}
        own = {name: values.pop(name) for name in sorted(asked) if name in values}
        return cls(own, {k: x for k, x in values.items() if x != defaults[k]}, automatic)

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> "Origins | None":
        """None for a file that does not say."""
        try:
            return cls(**{name: dict(values) for name, values in table[KEY].items()})
        except (KeyError, TypeError, ValueError, AttributeError):
            return None

    def split(
        self, table: dict[str, Any], flags: dict[str, Any], options: Options
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A run's settings: the user's, with any edited since, and the rest that still hold."""
        defaults = _plain({name: option.default for name, option in options.items()})
        recorded = self.presets | self.machine | self.asked
        before, now = defaults | recorded, _plain(table)
        own = {k: x for k, x in table.items() if k in self.asked or now[k] != before[k]}
        now |= _plain(flags)
        if any(now.get(name, before[name]) != before[name] for name in _SELECT_PRESETS):
            return own, {}
        # A setting that is newer than the run stays at its default, whatever today's presets say.
        newer = options.keys() - {*table, *recorded, *PARTICULAR_TO_A_RUN}
        table = {name: options[name].default for name in sorted(newer)} | table
        return own, {k: x for k, x in table.items() if k not in own and k not in self.machine}
