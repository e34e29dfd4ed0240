"""a3c compare"""

import json
import sys

from a3c.cli.parser import Parser
from a3c.cli.plot import BASELINE_HELP
from a3c.config.settings import FileSettings
from a3c.errors import printable
from a3c.reporting.text import one_line


def build_parser(program: str | None) -> Parser:
    parser = Parser(
        program,
        "Compare settings by their final score on new episodes and the cost of reaching a target, "
        "each with an interval over seeds.",
    )
    add, logs = parser.add_argument, FileSettings().log_dir
    add("runs", nargs="+", metavar="RUN", help="a run, a sweep or a folder of them")
    add(
        "--out",
        action="append",
        metavar="FILE",
        help="the table as .md or .csv, or the figure as .png, .svg or .pdf; repeatable "
        "(default: compare.png, unless --json)",
    )
    add("--json", action="store_true", help="print the rows as a JSON list")
    add("--target", metavar="R", help="the reward to reach (default: the runs', else the env's)")
    add("-ne", "--num-episodes", metavar="N", help="new episodes for each run (default: 30)")
    add("--baseline", action="append", metavar="POLICY", help=BASELINE_HELP)
    for name in ("env", "encoder", "algo"):
        add(f"--{name}", metavar="MODULE:NAME", help="your own, as for a3c eval")
    add("-lg", "--log-dir", default=logs, metavar="DIR", help=f"holds the runs (default: {logs})")
    return parser


def run(arguments: list[str], program: str | None) -> None:
    flags = vars(build_parser(program).read(arguments))
    as_json = flags.pop("json")

    from a3c.experiments.analysis.compare import compare
    from a3c.experiments.analysis.comparison import FORMATS
    from a3c.experiments.arguments import output_file

    names = flags.pop("out") or ([] if as_json else ["compare.png"])
    files = [output_file(name, FORMATS) for name in names]
    table = compare(*flags.pop("runs"), **flags)
    print(json.dumps(table, indent=2) if as_json else table)
    others = sys.stderr if as_json else sys.stdout
    for note in table.notes if as_json else ():
        print(one_line(note), file=others)
    for path in files:
        table.save(path)
        print(f"Wrote {printable(path)}", file=others)
