"""Memory and open files over time and by size, and plots of long logs."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, Run, memory_mb, table_head, table_row, training

PONG = "--env PongNoFrameskip-v4"


def footprint(run: Run) -> tuple[float, int]:
    """Megabytes, with shared pages counted once, and open files, over all processes."""
    pids = run.members()
    files = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)
    return sum(memory_mb(pid, "Pss:") for pid in pids), files


def endurance(arguments: argparse.Namespace) -> None:
    table_head("minutes", "steps", "MB", "own MB", "open files")
    flags = f"{PONG} --max-time {arguments.minutes}m {arguments.flags}"
    with training(flags, folder=arguments.keep) as run:
        for tenth in range(1, 11):
            seconds = 6 * arguments.minutes * tenth - 3
            run.wait_for(lambda at=seconds: run.latest("seconds") >= at, pause=1)
            (memory, files), steps = footprint(run), run.rows("train")[-1]["steps"]
            own = sum(memory_mb(pid, "Anonymous") for pid in run.members())
            table_row(f"{seconds / 60:.0f}", f"{steps:,}", f"{memory:.0f}", f"{own:.0f}", files)
        run.wait()


def size(arguments: argparse.Namespace) -> None:
    table_head("workers", "envs a worker", "MB", "times the first", "open files")
    first = 0.0
    for workers, envs in ((2, 16), (20, 16), (2, 160)):
        flags = f"{PONG} --workers {workers} --envs-per-worker {envs} --timeout 10m"
        with training(f"{flags} {arguments.flags}") as run:
            # By then every worker has taken a few updates.
            run.wait_for(lambda n=4 * workers: run.latest("updates") >= n, pause=1)
            memory, files = footprint(run)
        first = first or memory
        table_row(workers, envs, f"{memory:,.0f}", f"{memory / first:.1f}", files)


def plot(arguments: argparse.Namespace) -> None:
    """A short run's rows, repeated with rising counts."""
    table_head("rows", "MB", "plot", "seconds")
    with training("--env CartPole-v1 --algo ppo --max-time 3") as run:
        train, test = (run.wait().rows(kind)[-1] for kind in ("train", "test"))
        log = run.folder / "logs/run/metrics.jsonl"
        with open(log, "w") as file:
            for i in range(arguments.rows):
                row = train | {"train_reward": i % 500} if i % 20 else test
                print(json.dumps(row | {"steps": 1000 * i, "seconds": i}), file=file)
        for extra in ([], ["--diagnostics"]):
            with tempfile.TemporaryDirectory() as folder:
                began = time.monotonic()
                command = [sys.executable, "-m", "a3c", "plot", str(log.parent), *extra]
                command += ["--out", f"{folder}/plot.png"]
                subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
                figures = f"{arguments.rows:,}", f"{log.stat().st_size / 1e6:.0f}"
                name = "diagnostics" if extra else "rewards"
                table_row(*figures, name, f"{time.monotonic() - began:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["endurance", "size", "plot"])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--flags", default="", help="more flags for main.py")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the endurance run there")
    arguments = parser.parse_args()
    {"endurance": endurance, "size": size, "plot": plot}[arguments.part](arguments)


if __name__ == "__main__":
    main()
