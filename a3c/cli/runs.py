"""a3c runs"""

import argparse
import json
import sys

from a3c.cli.parser import Parser
from a3c.errors import BadInput
from a3c.experiments.analysis.listing import STATUSES, runs
from a3c.reporting.text import one_line


def run(arguments: list[str], program: str | None) -> None:
    parser = Parser(
        program,
        "List runs and sweeps, or show how two runs differ.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a sweep, to list its runs; or two runs")
    add("-lg", "--log-dir", metavar="DIR", help="holds the runs (default: logs)")
    add("--env", metavar="ID", help="only the runs of this env")
    add("--algo", metavar="NAME", help="only the runs of this algorithm")
    add("--status", metavar="NAME", help=f"only runs that are {', '.join(STATUSES)}")
    add("--where", action="append", metavar="KEY=VALUE", help="only runs with this setting")
    add("--sort", metavar="KEY", help="a column or a setting (default: started, newest first)")
    add("--reverse", action="store_true", help="reverse the order")
    add("--json", action="store_true", help="print the rows as a JSON list")
    flags = vars(parser.read(arguments))
    as_json, conditions = flags.pop("json", False), flags.pop("where", [])
    if malformed := [word for word in conditions if "=" not in word]:
        raise BadInput(f"--where takes KEY=VALUE, such as lr=0.001, not {malformed[0][:60]!r}")
    where = dict(word.split("=", 1) for word in conditions)

    listing = runs(*flags.pop("names", ()), where=where, **flags)
    print(json.dumps(listing, indent=2) if as_json else listing)
    for note in listing.notes if as_json else ():
        print(one_line(note), file=sys.stderr)
