"""A run's settings as earlier releases stored them, in config.json and in model files.

When you rename or delete a setting, add it to `RENAMED` or `REMOVED`. When its values change
meaning, convert them in `_convert`.
"""

from collections.abc import Callable
from typing import Any

from a3c.config.settings import UNCHANGED_FRAMES
from a3c.config.sources import RECORD_KEYS
from a3c.envs.atari.game import atari_keywords
from a3c.upgrades import FORMAT_VERSION

Table = dict[str, Any]

RENAMED = {"tau": "gae_lambda"}
REMOVED = {"eval_boost"}
_WITH_MINIBATCHES, _WITH_DELAYED_TARGETS = ("ppo", "gail"), ("td3",)
_WITH_HUBER_LOSS, _WITH_DISCRIMINATOR = ("dqn",), ("gail",)
_DELETED_RULES: dict[str, Callable[[Table], object]] = {  # and whether a run had each
    "advantage-damping": lambda run: run.get("correlated_noise"),
    "log-std-lr": lambda run: run.get("max_kl"),
    "initial-lr-cap": lambda run: run.get("max_kl") and (run.get("workers") or 0) > 2,
    "terminal-oversampling": lambda run: run.get("algo") in _WITH_DISCRIMINATOR,
}


def upgrade(stored: Table, is_atari: bool | None = None) -> Table:
    """Return a run's settings in today's format, with their `origins`.

    Args:
        stored: The content of config.json, or a model file's `settings`.
        is_atari: Whether the env is an Atari game. By default the env's id decides.
    """
    if stored.get("format_version") == FORMAT_VERSION and _has_origins(stored):
        return stored
    table = dict(stored)
    if is_atari is None:
        is_atari = bool(atari_keywords(str(table.get("env")).rpartition(":")[2]))
    if "wrapper" not in table and not is_atari:  # at that time only Atari read the frame settings
        table |= UNCHANGED_FRAMES
    if table.get("demonstrations"):  # earlier releases assumed all this without asking
        table.setdefault("assume", ["same-env", "terminated", "all-legal"])
    if not _has_origins(table):  # any value may have been the user's, so all of them are kept
        asked = {name: x for name, x in table.items() if name not in RECORD_KEYS}
        presets = {"topology": asked.pop("topology", "auto")}  # another algorithm needs another
        table["origins"] = {"asked": asked, "presets": presets, "machine": {}}
    if table.get("algo") in _WITH_HUBER_LOSS:  # a resumed run keeps the loss that it had
        table.setdefault("squared_error", False)
    if deleted := [rule for rule, was_on in _DELETED_RULES.items() if was_on(table)]:
        table["deleted_rules"] = deleted
    origins = {source: _convert(values, table) for source, values in table["origins"].items()}
    return _convert(table, table) | {"origins": origins, "format_version": FORMAT_VERSION}


def _convert(old: Table, whole: Table) -> Table:
    """Convert `old`, which is `whole` or one table of its `origins`."""
    old, algo = dict(old), str(whole.get("algo"))
    if old.get("save_replay") is False:  # the default then
        del old["save_replay"]
    if algo in _WITH_MINIBATCHES:  # it had no effect there
        old.pop("batch_size", None)
    if algo in _WITH_DELAYED_TARGETS and isinstance(old.get("polyak"), float):
        old["polyak"] = 1 - (1 - old["polyak"]) ** 2  # it counted for each of two updates
    return {RENAMED.get(name, name): x for name, x in old.items() if name not in REMOVED}


def _has_origins(table: Table) -> bool:
    origins = table.get("origins")
    kinds = {name: type(x) for name, x in origins.items()} if isinstance(origins, dict) else {}
    return kinds == {"asked": dict, "presets": dict, "machine": dict}
