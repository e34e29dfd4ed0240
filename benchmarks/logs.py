"""What reading logs costs: `a3c runs` on many runs, and `a3c compare` on a long log.

The logs are copies of one short real run, with its rows repeated at later steps.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, results
from harness.runs import training

RUNS = 1000
LOGS = (1000, 0.01), (10**6, 0.01), (10**6, 1)  # rows, and the share of them that are tests


def measure(folder: Path, *words: str) -> dict[str, float]:
    """Run an a3c command, from its start to its exit."""
    began, variables = time.monotonic(), os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "a3c", *words]
    process = subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(words)} failed")
    return {
        "Seconds": time.monotonic() - began,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "Peak MB": usage.ru_maxrss / 1024,
    }


def lengthen(log: Path, train: dict, test: dict, rows: int, test_share: float) -> None:
    with open(log, "w") as file:
        for number in range(1, rows + 1):
            row = train if number % round(1 / test_share) else test
            file.write(json.dumps(row | {"steps": 100 * number, "seconds": number}) + "\n")


def main() -> None:
    table = results.Table("logs", results.parser(__doc__).parse_args().record)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with training("--env CartPole-v1 --workers 0 --max-steps 2k", folder=folder) as run:
            train, test = run.wait().rows("train")[-1], run.rows("test")[-1]
        logs, no_plots = folder / "logs/run", shutil.ignore_patterns("*.png")
        measure(folder, "compare", "run", "--json")  # plays the final score, and stores it
        for number in range(RUNS):
            shutil.copytree(logs, folder / f"many/run-{number}", ignore=no_plots)
        figures = measure(folder, "runs", "--log-dir", "many")
        table.add({"Command": "runs", "Input": f"{RUNS:,} runs"}, figures)
        for rows, share in LOGS:
            lengthen(logs / "metrics.jsonl", train, test, rows, share)
            case = {"Command": "compare", "Input": f"{rows:,} rows, {share:.0%} of them tests"}
            table.add(case, measure(folder, "compare", "run"))


if __name__ == "__main__":
    main()
