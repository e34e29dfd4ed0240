"""a3c train"""

import argparse
from typing import Any

from a3c.cli.parser import Parser
from a3c.config.settings import OPTIONS, Settings, flag, parse_settings

_DESCRIPTION = """Train an agent. Presets tuned for the env and the algorithm replace many of the
defaults shown here; the run's config.json lists what was in force. Order: preset < resumed run <
--config < flags. 'none' unsets a value."""


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(map(str, value)) or "none"
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def build_parser(program: str | None) -> Parser:
    parser = Parser(
        program,
        _DESCRIPTION,
        usage="%(prog)s [--env ID] [flags]",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--config", metavar="FILE", help="TOML or JSON with the flags' names")
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        metavar="NAME",
        help="continue that run (default: the newest for --env); limits count the whole run",
    )
    groups: dict[str, Any] = {}
    defaults = Settings()
    for name, option in OPTIONS.items():
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        groups[option.group].add_argument(
            *filter(None, [option.short, flag(name)]),
            nargs="+" if option.many else "?" if option.bare else None,
            const=option.bare,
            metavar=option.metavar,
            help=f"{option.help} (default: {_shown(getattr(defaults, name))})",
        )
    return parser


def run(arguments: list[str], program: str | None) -> None:
    given = vars(build_parser(program).read(arguments))
    config, resume = given.pop("config", None), given.pop("resume", None)
    settings = parse_settings(given)
    from a3c.run import train

    train(config=config, resume=resume, **settings)
