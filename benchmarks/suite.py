"""Compares settings or commits on a suite of quick tasks, with paired seeds.

    python benchmarks/suite.py "" "without=whitening"
    python benchmarks/suite.py "code=b2aabd9" "" --algos ppo --held-back

Each side is a list of KEY=VALUE settings. `code=` takes a commit, a folder, or sb3 for the default
PPO of Stable-Baselines3 with VecNormalize. `steps=1.5` gives a side that many times the steps, and
`workers=16` simulates that many cores.
Every later side is compared with the first. Results are kept in logs/suite.jsonl, so no run is made
twice.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import trim_mean

from harness import CORES, ROOT, results
from harness import suite_tasks as tasks
from harness.peer_envs import python_of
from harness.trainer import SCORING_SEED

# isort: split
from a3c.envs.factory import draw_seeds  # after harness, which puts this checkout on the path
from a3c.runtime.scoring import SCORING_STREAM

RESAMPLES = 5000
# A change to one of these modules outdates the kept results, as a change to the package does.
RUN_BY_THE_TRAINER = "trainer", "trainer_sb3", "simulation", "toy_tasks", "pixel_tasks", "experts"


class Side:
    """One of the things compared: a version of the code, and settings."""

    def __init__(self, words: str, scratch: Path, cache: Path) -> None:
        self.label, self._cache = words or "defaults", cache
        self.settings = dict(word.split("=", 1) for word in words.split())
        self._step_factor = float(self.settings.pop("steps", 1))
        self.code = Path(commit := self.settings.pop("code", ROOT))
        self._trainer = sys.executable, "-P", ROOT / "benchmarks/harness/trainer.py"
        self._is_peer = commit == "sb3"
        if self._is_peer:
            self._trainer = python_of("sb3"), "-P", ROOT / "benchmarks/harness/trainer_sb3.py"
        elif not self.code.is_dir():
            self.code = Path(tempfile.mkdtemp(dir=scratch))
            archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "a3c"])
            subprocess.run(["tar", "-x", "-C", self.code], input=archive, check=True)
        files = [*self.code.glob("a3c/**/*.py"), *ROOT.glob("examples/operations/*.py")]
        files += [ROOT / f"benchmarks/harness/{name}.py" for name in RUN_BY_THE_TRAINER]
        sources = b"".join(sorted(map(Path.read_bytes, files)))
        self._digest = hashlib.sha256(sources).hexdigest()[:16]

    def job(self, task: tasks.Task, algo: str, seed: int) -> dict[str, Any]:
        settings = task.settings | {"algo": algo, "seed": seed} | self.settings
        episodes = task.episodes
        if self._is_peer:  # it gets the seeds of the episodes that a3c.evaluate plays
            episodes = draw_seeds(episodes, SCORING_SEED, SCORING_STREAM)
        return {
            "env": task.env,
            "steps": round(task.steps * self._step_factor),
            "episodes": episodes,
            "settings": settings,
        }

    def key(self, job: dict[str, Any]) -> str:
        return json.dumps([self._digest, job], sort_keys=True)

    def known(self) -> dict[str, Any]:
        lines = self._cache.read_text().splitlines() if self._cache.exists() else []
        return dict(map(json.loads, lines))

    def run(self, jobs: Iterator[dict[str, Any]]) -> None:
        """Run jobs in one process of this side's code, until there is none left."""
        paths = os.pathsep.join(map(str, (self.code, ROOT / "benchmarks", ROOT)))
        with subprocess.Popen(
            self._trainer,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            env=os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"},
        ) as trainer:  # fmt: skip
            for job in jobs:
                print(json.dumps(job), file=trainer.stdin, flush=True)
                if not (answer := trainer.stdout.readline()):
                    raise SystemExit(f"{self.label} failed on {job}")
                with open(self._cache, "a") as file:
                    print(json.dumps([self.key(job), json.loads(answer)]), file=file)


def measure(side: Side, suite: dict[str, tasks.Task], algo: str, options: Any) -> np.ndarray:
    """The final score, the mean score of three checkpoints, and CPU seconds: [3, tasks, seeds]."""
    jobs = [[side.job(task, algo, seed) for seed in options.seeds] for task in suite.values()]
    known = side.known()
    if missing := [job for row in jobs for job in row if side.key(job) not in known]:
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(side.run, [iter(missing)] * options.jobs))
    known, figures = side.known(), np.zeros((3, len(suite), len(options.seeds)))
    for (i, j), _ in np.ndenumerate(figures[0]):
        run, task = known[side.key(jobs[i][j])], list(suite.values())[i]
        # A floor keeps one disaster from outweighing every other run.
        scores = [max(tasks.normalised(task, x), -0.25) for x in run["returns"]]
        figures[:, i, j] = scores[-1], np.mean(scores), run["seconds"]
    return figures


def iqm_with_interval(
    scores: np.ndarray, baseline: np.ndarray | None = None, cut: float = 0.25
) -> str:
    """The IQM of [tasks, seeds], or its gain over a baseline, with a 95% bootstrap interval.

    Seeds are resampled within each task, and the same ones for both sides. With a `cut` of 0 it is
    the mean. One seed gives no interval.
    """
    rows, seeds = np.arange(len(scores))[:, None], scores.shape[1]
    draws = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, *scores.shape))
    draws[0] = np.arange(seeds)
    iqms = trim_mean(scores[rows, draws].reshape(RESAMPLES, -1), cut, axis=1)
    if baseline is not None:
        iqms -= trim_mean(baseline[rows, draws].reshape(RESAMPLES, -1), cut, axis=1)
    low, high = np.percentile(iqms, [2.5, 97.5])
    interval = f" ({low:.3f} to {high:.3f})" if seeds > 1 else ""
    return f"{iqms[0]:{'+' * (baseline is not None)}.3f}{interval}"


def paired_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with the options that `measure` reads."""
    parser = results.parser(description)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--jobs", type=int, default=CORES, help="runs at once")
    parser.add_argument("--cache", type=Path, default=ROOT / "logs/suite.jsonl")
    return parser


def print_tasks(names: Iterable[str], figures: list[np.ndarray]) -> None:
    """For each task and side: each seed's final score, and in brackets the mean over the run."""
    for i, name in enumerate(names):
        cells = (
            f"{' '.join(f'{x:5.2f}' for x in final[i])} ({during[i].mean():5.2f})"
            for final, during, _ in figures
        )
        print(f"{name:22}", " | ".join(cells))


def main() -> None:
    parser = paired_parser(__doc__)
    parser.add_argument("sides", nargs="+")
    parser.add_argument("--algos", nargs="+", default=["a3c", "ppo"])
    parser.add_argument("--tasks", nargs="+", help="names or families; by default all")
    parser.add_argument(
        "--held-back", action="store_true", help="the tasks that nothing is tuned on"
    )
    options = parser.parse_args()
    table = results.Table("suite", options.record)
    with tempfile.TemporaryDirectory() as scratch:
        sides = [Side(words, Path(scratch), options.cache) for words in options.sides]
        for algo in options.algos:
            names = options.tasks or tasks.OF_ALGORITHM.get(algo, tasks.TUNING)
            suite = tasks.HELD_BACK if options.held_back else tasks.named(algo, names)
            figures = [measure(side, suite, algo, options) for side in sides]
            print(f"\n{algo}: each seed's final score, and in brackets the mean over the run")
            print_tasks(suite, figures)
            for side, (final, during, seconds) in zip(sides, figures, strict=True):
                first = None if side is sides[0] else figures[0]
                row = {"Seeds": len(options.seeds), "IQM": iqm_with_interval(final)}
                if first is not None:
                    row["Gain at the end"] = iqm_with_interval(final, first[0])
                    row["Gain over the run"] = iqm_with_interval(during, first[1])
                worst = final.mean(1).argmin()
                row["Worst task"] = f"{list(suite)[worst]} {final[worst].mean():.2f}"
                row["CPU seconds"] = seconds.sum()
                kind = "held back" if options.held_back else " ".join(options.tasks or ["tuning"])
                table.add({"Tasks": kind, "Algorithm": algo, "Side": side.label}, row)


if __name__ == "__main__":
    main()
