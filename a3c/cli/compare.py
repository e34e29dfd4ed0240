"""a3c compare"""

import json
import sys

from a3c.cli.parser import Parser, checked
from a3c.config import values
from a3c.config.settings import FileSettings
from a3c.errors import printable


def build_parser(program: str | None) -> Parser:
    parser = Parser(
        program,
        "Compare settings: the final score on fresh episodes, the cost of reaching a target and "
        "the curves, each with an interval over seeds.",
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run or a sweep: name or folder")
    parser.add_argument(
        "--out",
        action="append",
        type=checked(values.path),
        metavar="FILE",
        help="the table as .md or .csv, or the figure as .png, .svg or .pdf; repeatable "
        "(default: compare.png, unless --json)",
    )
    parser.add_argument("--json", action="store_true", help="print the rows as a JSON list")
    parser.add_argument(
        "--target", metavar="R", help="the reward to time (default: the runs' own, else the env's)"
    )
    parser.add_argument(
        "-ne", "--num-episodes", metavar="N", help="fresh episodes for each run (default: 30)"
    )
    for name in ("env", "encoder", "algo"):
        parser.add_argument(f"--{name}", metavar="MODULE:NAME", help="your own, as for a3c eval")
    parser.add_argument(
        "-lg",
        "--log-dir",
        default=FileSettings().log_dir,
        metavar="DIR",
        help="where names are looked up (default: %(default)s)",
    )
    return parser


def run(arguments: list[str], program: str | None) -> None:
    flags = vars(build_parser(program).read(arguments))
    as_json = flags.pop("json")

    from a3c.experiments.analysis.compare import compare
    from a3c.experiments.analysis.comparison import check_output

    files = [check_output(x) for x in flags.pop("out") or ([] if as_json else ["compare.png"])]
    table = compare(*flags.pop("runs"), **flags)
    print(json.dumps(table, indent=2) if as_json else table)
    others = sys.stderr if as_json else sys.stdout
    for note in table.notes if as_json else ():
        print(printable(note), file=others)
    for path in files:
        table.save(path)
        print(f"Wrote {printable(path)}", file=others)
