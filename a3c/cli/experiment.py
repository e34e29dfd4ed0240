"""What sweep and tune share: a few flags of their own, then those of train."""

import argparse
import difflib
import re
from typing import Any

from a3c.cli import train
from a3c.cli.parser import Parser
from a3c.errors import BadInput

# A quoted string, or one character.
_TOKENS = re.compile(r'"(?:\\.|[^"\\])*"|.', re.DOTALL)


def build_parser(program: str | None, description: str, usage: str) -> Parser:
    # With argparse's own -h, train's -hs would ask for help.
    parser = Parser(
        program,
        description,
        usage=f"%(prog)s --name NAME {usage} [flags of train]",
        epilog="Every other flag is that of 'a3c train'. --workers is 0 unless given: one "
        "repeatable process a run. The same command again finishes what is left.",
        add_help=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--name", metavar="NAME", help="the runs go in logs/NAME/")
    return parser


def read_flags(parser: Parser, arguments: list[str]) -> dict[str, Any] | None:
    """The command's own flags and train's, as keywords. None if help was asked for."""
    if {"-h", "--help", "--help-all"} & set(arguments):
        parser.print_help()
        if "--help-all" in arguments:
            train.build_parser("a3c train", everything=True).print_help()
        return None
    own, rest = parser.read_known(arguments)
    flags = train.read_flags(rest, parser.prog)
    for word in flags:
        near = difflib.get_close_matches(word, parser._option_string_actions, 1, 0.8)
        if near and word.startswith("--"):  # train knows the others
            raise BadInput(f"unknown argument {word!r}; did you mean {near[0]}?")
    if "name" not in own:
        raise BadInput("--name is missing; the runs go in logs/NAME/, and it lets them be resumed")
    return flags | vars(own)


def assignments(flag: str, words: list[str], form: str) -> dict[str, list[str]]:
    """KEY=A,B as a key and its values. A comma within JSON is part of its value."""
    table: dict[str, list[str]] = {}
    for word in words:
        key, _, text = word.partition("=")
        items, depth = [""], 0
        for token in _TOKENS.findall(text):
            depth += (token == "{") - (token == "}")
            if token == "," and not depth:
                items.append("")
            else:
                items[-1] += token
        if not key or not all(item.strip() for item in items):
            raise BadInput(f"{flag} takes {form}, not {word[:60]!r}")
        if key in table:
            raise BadInput(f"{flag} has {key[:60]} twice; keep one")
        table[key] = items
    return table
