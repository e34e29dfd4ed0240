"""a3c tune"""

import shlex

from a3c.cli import experiment
from a3c.cli.parser import Parser
from a3c.errors import BadInput, Interrupted


def build_parser(program: str | None) -> Parser:
    parser = experiment.build_parser(
        program,
        "Search for good settings, confirm the leaders on new seeds, and write "
        "logs/NAME/best.toml for --config.",
        "--trials N [--search KEY=LOW:HIGH[:log] ...]",
    )
    parser.add_argument("--trials", metavar="N", help="in the whole study, over all its processes")
    parser.add_argument(
        "--search",
        nargs="+",
        action="extend",
        metavar="KEY=RANGE",
        help="such as lr=1e-4:1e-2:log, epochs=1:8 or optimizer=adam,rmsprop "
        "(default: around the algorithm's presets)",
    )
    parser.add_argument(
        "--confirm-seeds",
        metavar="N",
        help="new seeds for each leader and the defaults (default: 4)",
    )
    parser.add_argument(
        "--prune",
        nargs="?",
        const=True,
        metavar="BOOL",
        help="stop poor trials early (default: true)",
    )
    parser.add_argument(
        "--storage",
        metavar="URL",
        help="a database that several machines share (default: SQLite in logs/NAME/study.db)",
    )
    return parser


def run(arguments: list[str], program: str | None) -> None:
    if (flags := experiment.read_flags(build_parser(program), arguments)) is None:
        return
    if "trials" not in flags:
        raise BadInput("--trials is missing; give the size of the search, such as --trials 40")
    search = experiment.assignments("--search", flags.get("search", []), "KEY=LOW:HIGH or KEY=A,B")
    flags["search"] = {key: x if len(x) > 1 else x[0] for key, x in search.items()}

    from a3c.experiments.launch.board import say
    from a3c.experiments.tuning.tune import tune
    from a3c.reporting.advice import programs

    try:
        result = tune(**flags)
    except Interrupted:
        say("Stopped. The same command again finishes what is left.")
        raise
    say(f"Next: {programs()[0]} --config {shlex.quote(str(result.best_file))}")
