"""Time to a score against cores, simulated: N real workers take turns on one core.

The cases are those of scores.py. Seconds are a standard core's, without start-up and testing.
"""

import math
import os
import shlex
from collections import defaultdict
from pathlib import Path

from scores import CASES, flags_of

from harness import ROOT, results

PICTURE = ROOT / "docs/images/cores.png"
PANELS_IN_A_ROW = 4
TESTS = 50  # within a case's step limit


def simulate(flags: str, verbose: bool) -> dict[str, object]:
    from a3c.cli.train import read_flags
    from a3c.planning.planner import make_plan
    from a3c.planning.request import Request
    from a3c.policy.compute import one_thread

    from harness.simulation import Simulation

    plan, rows = (
        make_plan(Request({"max_steps": "600k"} | read_flags(shlex.split(flags), None))),
        [],
    )
    if plan.topology.has_queue:
        raise SystemExit("only Hogwild is simulated; add --flags '--topology hogwild'")

    def on_row(row: dict[str, float]) -> None:
        rows.append(row)
        if verbose:
            shown = ("steps", "seconds", "train", "test", "staleness")
            print(*(f"{name} {row[name]:.6g}" for name in shown if name in row), flush=True)

    with one_thread(plan.settings.processes.seed):
        simulation = Simulation(plan, plan.settings.limits.max_steps // TESTS, on_row)
        simulation.run()
    staleness = [row["staleness"] for row in rows if "staleness" in row]
    return {
        "Reached": simulation.reached,
        "Steps": rows[-1]["steps"],
        "Seconds": rows[-1]["seconds"],
        "Staleness": round(sum(staleness) / len(staleness), 1),
    }


def draw(path: Path) -> None:
    """Every seed as a point, and a line through the medians. A miss counts as infinite."""
    import numpy as np
    from matplotlib.figure import Figure

    rows = results.read("cores")
    names = sorted({row["case"]["Case"] for row in rows})
    lines = math.ceil(len(names) / PANELS_IN_A_ROW)
    figure = Figure(figsize=(2.5 * PANELS_IN_A_ROW, 2.5 * lines + 0.5), layout="constrained")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(lines, PANELS_IN_A_ROW, place)
        runs = [(x["case"]["Workers"], x["figures"]) for x in rows if x["case"]["Case"] == name]
        times = defaultdict(list)
        for workers, run in sorted(runs, key=lambda x: x[0]):
            axes.plot(workers, run["Seconds"], "o" if run["Reached"] else "x", color="C0", ms=4)
            times[workers].append(run["Seconds"] if run["Reached"] else math.inf)
        axes.plot(list(times), [np.median(x) for x in times.values()], color="C0")
        axes.set_xscale("log", base=2)
        axes.set(xticks=list(times), xticklabels=list(times), ylim=0, title=name)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("simulated cores; a cross is a run that stopped short of the target")
    figure.supylabel("seconds to the target")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = results.parser(__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES, metavar="CASE")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 8, 16])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--flags", default="", help="more flags for main.py")
    parser.add_argument("--verbose", action="store_true", help="print the curve")
    arguments = parser.parse_args()
    if arguments.record and arguments.flags:
        parser.error("--record is for the defaults; drop --flags")
    os.environ["OMP_NUM_THREADS"] = "1"  # before torch loads
    table = results.Table("cores", arguments.record)
    for name in arguments.cases:
        for seed in arguments.seeds:
            for workers in arguments.workers:
                flags = flags_of(name, seed, f"-w {workers} {arguments.flags}")
                figures = simulate(flags, arguments.verbose)
                table.add({"Case": name, "Workers": workers}, figures, seed)
    if arguments.record:
        draw(PICTURE)


if __name__ == "__main__":
    main()
