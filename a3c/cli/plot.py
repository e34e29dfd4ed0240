"""a3c plot"""

import argparse

from a3c.cli.parser import Parser
from a3c.errors import printable

BASELINE_HELP = "also score random, or a heuristic given as module:function; repeatable"


def run(arguments: list[str], program: str | None) -> None:
    parser = Parser(
        program,
        "Draw reward curves. Runs that differ only in their seed become a mean with a band.",
        argument_default=argparse.SUPPRESS,
    )
    add, add_one_of = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("runs", nargs="*", metavar="RUN", help="a run or sweep: name or folder (default: newest)")
    add("--x", metavar="AXIS", help="steps (default), time or episodes")
    add("--smooth", metavar="N", help="average over N points (default: a 25th of them)")
    add_one_of(
        "--y",
        action="append",
        metavar="KEY",
        help="draw this field of metrics.jsonl instead, such as a number from the env's info; "
        "repeat it for more panels",
    )
    add_one_of("--diagnostics", action="store_true", help="draw entropy, losses, KL and throughput")
    add(
        "--out",
        metavar="FILE",
        help=".png, .svg or .pdf (default: rewards.png, diagnostics.png or, with --y, metrics.png)",
    )
    add("--baseline", action="append", metavar="POLICY", help=BASELINE_HELP)
    add("--env", metavar="MODULE:NAME", help="your own env for --baseline, as for a3c eval")
    add("-lg", "--log-dir", metavar="DIR", help="where names are looked up (default: logs)")
    flags = vars(parser.read(arguments))
    subject = "metrics" if "y" in flags else "diagnostics" if "diagnostics" in flags else "rewards"
    out = flags.setdefault("out", f"{subject}.png")

    from a3c.experiments.analysis.plot import plot

    plot(*flags.pop("runs", ()), **flags)
    print(f"Wrote {printable(out)}")
