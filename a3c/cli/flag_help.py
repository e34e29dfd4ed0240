"""The help of every training flag, with the defaults that runs really get from the presets."""

import functools
import re
from collections import defaultdict

from a3c.algorithms import ALGORITHMS
from a3c.algorithms.base import Algorithm
from a3c.algorithms.lookup import built_in, find_algorithm, options_for
from a3c.algorithms.presets import merged, preset_tables
from a3c.config.options import Option, defaults_of, options_of
from a3c.config.settings import DEFAULTS, GROUPS, UNCHANGED_FRAMES
from a3c.config.values import shown
from a3c.envs.backends import BACKENDS
from a3c.planning.checks import takes
from a3c.planning.planner import ADAPTED
from a3c.runtime.topology import NAMES

# The kinds of run that have presets, with their traits. The first has vector observations.
_KINDS = {
    "": [],
    "continuous actions": ["continuous"],
    "sets": ["set"],
    "images": ["image"],
    "Atari": ["image", "atari"],
    "goal envs": ["goal"],
    "LSTM": ["recurrent"],
}


def sections(algo: str | None) -> dict[str, list[tuple[str, Option, str]]]:
    """Each group's title, with the name, option and help of its flags.

    A flag shows its default in `algo`, or else in the first algorithm that reads it.
    """
    algorithms = [find_algorithm(algo or DEFAULTS["algo"]), *built_in().values()]
    found, seen = defaultdict(list), set[str]()
    for group in (*GROUPS, *(algorithm.Settings for algorithm in algorithms)):
        for name, option in options_of([group]).items():
            if name not in seen:
                seen.add(name)
                reader = next((x for x in algorithms if takes(x, name)), algorithms[0])
                where = "" if reader is algorithms[0] else f" in {reader.__name__}"
                text = f"{describe(option)} (default{where}: {default_in(reader, name)})"
                found[group.title].append((name, option, text.lstrip()))
    return found


def describe(option: Option) -> str:
    """The option's help, with any list of names filled in."""
    lists = {"algorithms": [*ALGORITHMS], "backends": [*BACKENDS], "topologies": [*NAMES]}
    return re.sub(r"\{(\w+)\}", lambda x: ", ".join(lists.get(x[1], [x[0]])), option.help)


def default_in(algorithm: type[Algorithm], name: str) -> str:
    """A setting's usual value and its exceptions, such as "0.01; images 0.003; Atari 0.002"."""
    values = {kind: table[name] for kind, table in _defaults(algorithm).items()}
    if values["Atari"] == values["images"]:
        del values["Atari"]
    exceptions = [f"{kind} {x}" for kind, x in values.items() if x != values[""] or kind == "Atari"]
    return "; ".join([values[""], *exceptions])


@functools.cache
def _defaults(algorithm: type[Algorithm]) -> dict[str, dict[str, str]]:
    """For each kind of run, every setting's value as text."""
    tables = {}
    for kind, traits in _KINDS.items():
        flat = defaults_of(options_for(algorithm)) | ({} if "atari" in traits else UNCHANGED_FRAMES)
        model = merged(preset_tables(algorithm, traits, "", "")).get("model", "")
        flat |= merged(preset_tables(algorithm, traits, "", model))
        flat |= {name: "adaptive" for name, switch in ADAPTED.items() if flat[switch]}
        tables[kind] = {name: shown(value) for name, value in flat.items()}
    return tables
