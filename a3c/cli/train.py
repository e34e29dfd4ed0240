"""a3c train"""

import argparse
from collections.abc import Iterable
from typing import Any

from a3c.algorithms import ALGORITHMS
from a3c.cli.parser import Parser
from a3c.config.options import Group, Option, flag, options_of
from a3c.config.parsing import parse_known
from a3c.config.settings import GROUPS, OPTIONS
from a3c.config.values import shown

_DESCRIPTION = """Train an agent. Presets tuned for the env and the algorithm replace many defaults,
and the run says which. Order: preset < resumed run < --config < flags. 'none' unsets a value."""


def build_parser(program: str | None, everything: bool = False, algo: str | None = None) -> Parser:
    """Knows the common flags. With `everything` it shows them all, and the algorithms' own."""
    parser = Parser(
        program,
        _DESCRIPTION,
        usage="%(prog)s [--env ID] [flags]",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument(
        "--help-all",
        action="store_true",
        help="show every flag: networks, optimizers, Atari, the tester and each algorithm's own",
    )
    parser.add_argument("--config", metavar="FILE", help="TOML, JSON or YAML with the flags' names")
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        metavar="NAME",
        help="continue that run (default: the newest for --env); limits count the whole run",
    )
    groups, tables = _everything(algo) if everything else (GROUPS, {})
    tables["algorithms"], seen = ALGORITHMS, set[str]()
    for group in groups:
        section = parser.add_argument_group(group.title) if everything else parser
        for name, option in options_of([group]).items():
            if name not in seen:
                seen.add(name)
                visible = everything or option.essential
                _add(section, name, option, _help(option, tables) if visible else argparse.SUPPRESS)
    return parser


def _everything(algo: str | None) -> tuple[Iterable[type[Group]], dict[str, Iterable[str]]]:
    from a3c.algorithms.lookup import built_in, find_algorithm
    from a3c.envs.backends import BACKENDS
    from a3c.runtime.topology import NAMES

    algorithms = [*built_in().values(), *([find_algorithm(algo)] if algo else [])]
    groups = dict.fromkeys([*GROUPS, *(algorithm.Settings for algorithm in algorithms)])
    return groups, {"backends": BACKENDS, "topologies": NAMES}


def _help(option: Option, tables: dict[str, Iterable[str]]) -> str:
    text = option.help.replace("%", "%%")
    for table, names in tables.items():
        text = text.replace(f"{{{table}}}", ", ".join(names))
    return f"{text} (default: {shown(option.default).replace('%', '%%')})".lstrip()


def _add(section: Any, name: str, option: Option, help: str) -> None:
    section.add_argument(
        *filter(None, [option.short if name in OPTIONS else None]),
        *map(flag, [name, *option.aliases]),
        dest=name,
        action="extend" if option.repeatable else "store",
        nargs="+" if option.many else "?" if option.bare else None,
        const=option.bare,
        metavar=option.metavar,
        help=help,
    )


def read_flags(arguments: list[str], program: str | None) -> dict[str, Any]:
    """Unknown long flags are kept with their words, since the algorithm may know them."""
    parser = build_parser(program)
    namespace, rest = parser.read_known(arguments)
    own: dict[str, list[str]] = {}
    words: list[str] | None = None
    for word in rest:
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            words = own[name] = [value] if equals else []
        elif words is None:
            parser.refuse(word)
        else:
            words.append(word)
    return vars(namespace) | {name: " ".join(x) if x else True for name, x in own.items()}


def run(arguments: list[str], program: str | None) -> None:
    given = read_flags(arguments, program)
    config, resume, wants_help = (given.pop(x, None) for x in ("config", "resume", "help_all"))
    common, own = parse_known(given)
    if wants_help:
        build_parser(program, everything=True, algo=common.get("algo")).print_help()
        return
    from a3c.run import train

    train(config=config, resume=resume, **common, **own)
