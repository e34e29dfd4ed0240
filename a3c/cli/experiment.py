"""What `a3c sweep` and `a3c tune` share. Each has a few flags, and also takes those of train."""

import argparse
import contextlib
import difflib
import re
from collections.abc import Iterator
from typing import Any

from a3c.cli import train
from a3c.cli.parser import Parser
from a3c.errors import BadInput, Interrupted

# A quoted string, or one character.
_TOKENS = re.compile(r'"(?:\\.|[^"\\])*"|.', re.DOTALL)
_QUOTED_LIST = re.compile(r'"[^"]*,[^"]*"')
# A comma that probably belongs to a number: 0,001 or 10,000 or 2,5e-4.
_COMMA_IN_NUMBER = re.compile(r"(?<![\w.])(?<![eE][-+])(\d+,0\d+|[1-9],\d+e-\d+)(?!\.)")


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
    parser.add_argument(
        "--slurm",
        nargs="*",
        action="extend",
        metavar="KEY=VALUE",
        help="submit each run as a Slurm job, with these long options of sbatch, such as "
        "partition=cpu time=2h; jobs=N keeps at most N in the queue",
    )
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
        raise BadInput("--name is missing; give one, and the runs go in logs/NAME/")
    if "slurm" in own:
        own.slurm = _slurm_options(own.slurm)
    return flags | vars(own)


def _slurm_options(words: list[str]) -> dict[str, str | bool]:
    """Split each KEY=VALUE. A KEY alone is an option that takes no value, such as exclusive."""
    options: dict[str, str | bool] = {}
    for key, equals, value in (word.partition("=") for word in words):
        if key in options:
            raise BadInput(f"--slurm has {key[:60]} twice; keep one")
        options[key] = value if equals else True
    return options


@contextlib.contextmanager
def resume_hint() -> Iterator[None]:
    """After Ctrl-C, tell the user how to continue."""
    try:
        yield
    except Interrupted:
        with contextlib.suppress(OSError):
            print("Stopped. The same command again finishes what is left.", flush=True)
        raise


def refuse_comma_in_number(flag: str, text: str) -> None:
    if found := _COMMA_IN_NUMBER.search(text):
        raise BadInput(
            f"{flag} has {found[0]}, but a comma separates values; write a decimal point as in "
            "0.001, and no comma between thousands. For two values, write the first as in 2.0"
        )


def assignments(flag: str, words: list[str], form: str) -> dict[str, list[str]]:
    """Split each KEY=A,B into its key and its values. JSON or quotes can hold a comma."""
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
        if "{" not in text and '"' not in text:
            refuse_comma_in_number(flag, text)
        if key in table:
            raise BadInput(f"{flag} has {key[:60]} twice; keep one")
        table[key] = [x[1:-1] if _QUOTED_LIST.fullmatch(x) else x for x in items]
    return table
