"""a3c train"""

import argparse
from typing import Any

from a3c.algorithms import ALGORITHMS
from a3c.cli.parser import Parser
from a3c.config.options import Option, flag
from a3c.config.parsing import parse_known
from a3c.config.settings import OPTIONS
from a3c.config.values import shown

_DESCRIPTION = """Train an agent until the first limit or target is reached, or until Ctrl-C.
The other settings have defaults that are tuned for the algorithm and the kind of env. Flags
override --config, which overrides a resumed run. The value 'none' unsets a setting."""


def build_parser(program: str | None, everything: bool = False, algo: str | None = None) -> Parser:
    """The parser of the flags that no single algorithm owns. Its help shows the essential ones.

    With `everything` its help shows all flags, with the defaults of `algo`. That imports torch.
    """
    usage = "%(prog)s [--env ID] [flags]"
    parser = Parser(program, _DESCRIPTION, usage=usage, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("--help-all", action="store_true", help="show every flag, with the defaults of --algo")
    add("--config", metavar="FILE", help="a TOML, JSON or YAML file of settings")
    resume = "continue this run; with no NAME, the newest run of --env"
    add("--resume", nargs="?", const=True, metavar="NAME", help=resume)
    if everything:
        from a3c.cli.flag_help import sections

        for title, entries in sections(algo).items():
            section = parser.add_argument_group(title)
            for name, option, text in entries:
                _add(section, name, option, text.replace("%", "%%"))
        return parser
    for name, option in OPTIONS.items():
        default = f" (default: {shown(option.default)})" if option.default else ""
        text = option.help.format(algorithms=", ".join(ALGORITHMS)) if option.essential else ""
        _add(parser, name, option, text + default if text else argparse.SUPPRESS)
    return parser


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
    """The flags by name, with their unparsed values. Unknown ones may be the algorithm's own."""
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
