"""Settings side by side, each with intervals over its seeds."""

import itertools
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from a3c.config import values
from a3c.config.settings import FileSettings
from a3c.errors import BadInput
from a3c.experiments.analysis import statistics
from a3c.experiments.analysis.comparison import INTERVALS, Comparison, Curves
from a3c.experiments.analysis.results import Result, by_setting, common_env, find_runs
from a3c.experiments.launch.request import checked
from a3c.experiments.launch.sweep import SweepRun
from a3c.experiments.scores import final_score
from a3c.reporting.text import Row

Source = str | Path | SweepRun
Target = tuple[str, float]  # a field of the test rows, and the value that it must reach

ENOUGH_SEEDS = 10  # for the bootstrap's intervals to be about as wide as they should
MIN_SEEDS = 4  # on each side, for any outcome to be significant
_MAX_LIST = 200  # characters
_LOG_DIR = FileSettings().log_dir


def compare(
    *runs: Source | Iterable[Source],
    target: float | None = None,
    num_episodes: int | None = None,
    log_dir: str | Path = _LOG_DIR,
    env: Any = None,
    encoder: Any = None,
    algo: Any = None,
) -> Comparison:
    """Takes runs and sweeps, by name or folder, and what `sweep` returned.

    A run that has no final score yet plays `num_episodes` fresh games; `env`, `encoder` and
    `algo` are then as for `evaluate`.
    """
    target = checked("target", target, values.optional(values.real()))
    episodes = checked("num_episodes", num_episodes, values.optional(values.count(1, 10**7)))
    sources = [x for item in runs for x in ([item] if isinstance(item, Source) else item)]
    names = [x.log_dir if isinstance(x, SweepRun) else x for x in sources]
    read = {folder: Result.read(folder) for folder in find_runs(names, Path(log_dir))}
    results = [result for result in read.values() if result]
    unfinished = [folder for folder, result in read.items() if not result]
    if not results:
        raise BadInput(f"no run has finished ({_named(unfinished)}); let them train to their end")
    common_env(results)
    chosen = None if target is None else ("reward_mean", target)
    table = compare_groups(
        by_setting(results), chosen, episodes, env=env, encoder=encoder, algo=algo
    )
    if unfinished:
        table.notes.append(f"Left out as failed or unfinished: {_named(unfinished)}.")
    return table


def compare_groups(
    groups: dict[str, list[Result]],
    target: Target | None = None,
    episodes: int | None = None,
    **code: Any,
) -> Comparison:
    """Where scores are equal, the earlier group ranks first."""
    results = [result for group in groups.values() for result in group]
    hidden, console = not sys.stderr.isatty(), Console(stderr=True)
    shown = track(results, "Scoring", console=console, transient=True, disable=hidden)
    fresh = {result.folder: final_score(result.folder, episodes, **code) for result in shown}
    scores = {result.folder: fresh[result.folder] or _last_test(result) for result in results}
    target = target or _own_target(results, scores.values())
    successes = all("success_rate" in score for score in scores.values())
    rows = [_row(label, group, scores, target, successes) for label, group in groups.items()]
    rows.sort(key=lambda row: (-row["iqm"], -row["mean"]))
    _add_chances(rows)

    notes = _verdicts(rows)
    if lost := [folder for folder, score in fresh.items() if not score]:
        notes.append(f"With no best.pt to play, the last test is the score of {_named(lost)}.")
    if twice := [
        x for x, group in groups.items() if len({r.config["seed"] for r in group}) < len(group)
    ]:
        notes.append(f"A seed occurs twice, so the runs are not independent, in {_named(twice)}.")
    env = str(results[0].config["env"])
    curves = [_curves(groups[row["label"]]) for row in rows]
    return Comparison(rows, env, _caption(env, scores.values(), target), notes, curves)


def _last_test(result: Result) -> Row:
    if not result.tests:
        raise BadInput(f"{result.folder} has neither a test nor a best.pt; leave it out")
    return result.tests[-1]


def _own_target(results: list[Result], scores: Iterable[Row]) -> Target | None:
    """The runs' own, else the env's. Of several the lowest, since a run ends at its own."""
    candidates = [
        ("reward_mean", [result.config["target_reward"] for result in results]),
        ("success_rate", [result.config["target_success"] for result in results]),
        ("reward_mean", [score.get("solved_score") for score in scores]),
    ]
    for field, targets in candidates:
        if known := [target for target in targets if target is not None]:
            return field, min(known)
    return None


def _row(
    label: str, group: list[Result], scores: dict[Path, Row], target: Target | None, successes: bool
) -> Row:
    own = [scores[result.folder] for result in group]
    rewards = [score["reward_mean"] for score in own]
    row: Row = {"label": label, "seeds": len(group)}
    row |= _estimate("mean", statistics.mean, rewards) | _estimate("iqm", statistics.iqm, rewards)
    if successes:
        row |= _estimate("success_rate", statistics.iqm, [score["success_rate"] for score in own])
    runs = [
        {"folder": str(result.folder), "seed": result.config["seed"], "score": reward}
        for result, reward in zip(group, rewards, strict=True)
    ]
    if target:
        steps, seconds = zip(*(result.cost_of(*target) for result in group), strict=True)
        row |= {"target": {target[0]: target[1]}, "reached": sum(map(math.isfinite, steps))}
        for name, costs in (("steps_to_target", steps), ("seconds_to_target", seconds)):
            row |= _estimate(name, statistics.iqm, costs)
            for run, cost in zip(runs, costs, strict=True):
                run[name] = _finite(cost)
    return row | {"runs": runs}


def _estimate(name: str, statistic: Any, samples: Iterable[float]) -> Row:
    array = np.array(list(samples), float)
    ends = statistics.interval(statistic, array)
    return {name: _finite(statistic(array)), INTERVALS[name]: ends and list(map(_finite, ends))}


def _finite(value: float) -> float | None:
    """None stands for never, since JSON has no infinity."""
    return float(value) if math.isfinite(value) else None


def _rewards(row: Row) -> np.ndarray:
    return np.array([run["score"] for run in row["runs"]])


def _add_chances(rows: list[Row]) -> None:
    rewards = {row["label"]: _rewards(row) for row in rows}
    top = _rewards(rows[0])
    for row, own in zip(rows, rewards.values(), strict=True):
        rival = row is not rows[0]
        ends = statistics.chance_interval(top, own) if rival else None
        chance = statistics.chance_to_beat(top, own)
        row["chance_top_wins"] = chance if rival else None
        row["chance_top_wins_interval"] = ends and list(ends)
        row["clear"] = chance > 0.5 and statistics.differ(top, own) if rival else None
        row["beats"] = {
            label: statistics.chance_to_beat(own, other)
            for label, other in rewards.items()
            if other is not own
        }


def _verdicts(rows: list[Row]) -> list[str]:
    top, rivals, notes = rows[0]["label"], rows[1:], []
    if beaten := [row["label"] for row in rivals if row["clear"]]:
        notes.append(f"{top} scores higher than {_named(beaten)} (Mann-Whitney, p < 0.05).")
    fewest = min(row["seeds"] for row in rows)
    if unclear := [row["label"] for row in rivals if not row["clear"]]:
        advice = f"it takes at least {MIN_SEEDS} of each"
        if fewest >= MIN_SEEDS:
            advice = "they may also be equally good"
        notes.append(f"Too few seeds to tell {top} from {_named(unclear)}; {advice}.")
    if fewest == 1:
        notes.append("One seed is too few for an interval.")
    elif fewest < ENOUGH_SEEDS:
        notes.append(f"With fewer than {ENOUGH_SEEDS} seeds the intervals tend to be too narrow.")
    return notes


def _named(things: list[Any]) -> str:
    lengths = itertools.accumulate(len(str(thing)) for thing in things)
    count = max(sum(length <= _MAX_LIST for length in lengths), 1)
    rest = f" and {len(things) - count} more" * (len(things) > count)
    return "; ".join(map(str, things[:count])) + rest


def _caption(env: str, scores: Iterable[Row], target: Target | None) -> str:
    games = " or ".join(map(str, sorted({score.get("test_episodes", 0) for score in scores})))
    caption = f"{env}: each run's best model on {games} fresh episodes, 95% intervals over seeds."
    if target:
        caption += f" Target: {target[0].removesuffix('_mean').replace('_', ' ')} {target[1]:g}."
    return caption


def _curves(group: list[Result]) -> Curves:
    curves = Curves([], [])
    for result in group:
        tests, limit = result.tests, result.config["max_steps"]
        if any(row["steps"] == limit for row in tests):  # the final test would add only a hook
            tests = [row for row in tests if row["steps"] <= limit]
        if tests:
            curves.steps.append(np.array([row["steps"] for row in tests], float))
            curves.rewards.append(np.array([row["reward_mean"] for row in tests], float))
    return curves
