"""From the scores of runs to a ranked table, with intervals over seeds and a verdict in words."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from a3c.experiments import tasks
from a3c.experiments.analysis import statistics
from a3c.experiments.analysis.baselines import Baseline
from a3c.experiments.analysis.log_columns import read_tests
from a3c.experiments.analysis.table import INTERVALS, Table
from a3c.reporting.plots import Curve
from a3c.reporting.runs import Run
from a3c.reporting.text import Row

Target = tuple[str, float]  # a field of the test rows, and the value that it must reach

ENOUGH_SEEDS = 10  # with fewer, bootstrap intervals are too narrow
MIN_SEEDS = 4  # of each setting; with fewer, no difference can be significant
_COSTS = ("steps_to_target", "seconds_to_target")
_MAX_LIST = 200  # characters
_MAX_CURVE_POINTS = 2000


def rank(
    groups: dict[str, list[Run]],
    scores: dict[Run, Row],
    target: Target | None = None,
    baselines: Sequence[Baseline] = (),
) -> Table:
    """Rank labelled groups of seeds by their final scores. The earlier group wins a tie."""
    runs, curves = list(scores), {}
    rows: list[Row] = []
    env, target = str(runs[0].setting["env"]), target or _own_target(scores)
    has_success = all("success_rate" in score for score in scores.values())
    task_of = {run: i for i, group in enumerate(tasks.by_task(runs), 1) for run in group}
    for label, group in groups.items():
        row = _row(label, {run: scores[run] for run in group}, has_success)
        measured = [_read_log(run, target) for run in group]
        if target:
            _add_costs(row, target, [cost for cost, _ in measured])
        rows.append(row | {"env": env, "task": task_of[group[0]], "baseline": False})
        curves[label] = [curve for _, curve in measured]
    for label, own in baselines:
        row = dict.fromkeys(rows[0]) | _row(label, own, has_success)
        row["runs"] = [{"seed": run["seed"], "score": run["score"]} for run in row["runs"]]
        task = task_of[next(iter(own))]
        rows.append(row | {"names": [], "env": env, "task": task, "baseline": True})
    rows.sort(key=lambda row: (-row["iqm"], -row["mean"]))
    _add_ranks(rows)

    mixed = tasks.mixed_tasks_note([run.setting for run in runs])
    notes = [mixed, *_verdicts(rows)] if mixed else _verdicts(rows)
    if twice := [label for label, group in groups.items() if _has_twin(group, groups.values())]:
        notes.append(f"A seed occurs twice, so equal settings have several rows: {named(twice)}.")
    ordered = [curves.get(row["label"], []) for row in rows]
    return Table(env, rows, _caption(env, scores.values(), target), notes, ordered)


def _has_twin(group: list[Run], groups: Iterable[list[Run]]) -> bool:
    return any(other is not group and other[0].setting == group[0].setting for other in groups)


def _own_target(scores: dict[Run, Row]) -> Target | None:
    """The runs' target, else the env's solved score. The lowest counts, as runs stop at theirs."""
    candidates = [
        ("reward_mean", [run.config["target_reward"] for run in scores]),
        ("success_rate", [run.config["target_success"] for run in scores]),
        ("reward_mean", [score.get("solved_score") for score in scores.values()]),
    ]
    for field, targets in candidates:
        if known := [target for target in targets if target is not None]:
            return field, min(known)
    return None


def _row(label: str, scores: dict[Run, Row], has_success: bool) -> Row:
    rewards = [score["reward_mean"] for score in scores.values()]
    names = dict.fromkeys(run.sweep or run.name for run in scores)
    row: Row = {"label": label, "names": list(names), "seeds": len(scores)}
    row |= _estimate("mean", np.mean, rewards) | _estimate("iqm", statistics.iqm, rewards)
    if has_success:
        rates = [score.get("success_rate", 0) for score in scores.values()]
        row |= _estimate("success_rate", statistics.iqm, rates)
    row["runs"] = [
        {"name": run.name, "folder": str(run.path), "seed": run.config["seed"], "score": reward}
        for run, reward in zip(scores, rewards, strict=True)
    ]
    return row


def _read_log(run: Run, target: Target | None) -> tuple[tuple[float, float], Curve]:
    """The steps and seconds to the first full test that met the target, and the test curve.

    The steps and seconds are infinite if no test met it.
    """
    tests, cost = read_tests(run.path / "metrics.jsonl"), (math.inf, math.inf)
    steps, limit = tests["steps"], run.config["max_steps"]
    if target:
        is_short = tests["test_episodes"] < run.config["eval_episodes"]
        for first in np.flatnonzero((tests[target[0]] >= target[1]) & ~is_short)[:1]:
            cost = int(steps[first]), float(tests["seconds"][first])
    # A final test just past a test at the step limit would only add a hook to the curve.
    count = np.count_nonzero(steps <= limit) if limit in steps else len(steps)
    kept = np.linspace(0, count - 1, min(count, _MAX_CURVE_POINTS)).astype(int)
    return cost, (steps[kept], tests["reward_mean"][kept])


def _add_costs(row: Row, target: Target, costs: list[tuple[float, float]]) -> None:
    row["target"] = {target[0]: target[1]}
    row["reached"] = sum(math.isfinite(steps) for steps, _ in costs)
    for name, amounts in zip(_COSTS, zip(*costs, strict=True), strict=True):
        row |= _estimate(name, statistics.iqm, amounts)
        for run, amount in zip(row["runs"], amounts, strict=True):
            run[name] = _finite(amount)


def _estimate(name: str, statistic: Any, *samples: Any) -> Row:
    """A statistic and its interval, under their keys in a row."""
    arrays = [np.array(sample, float) for sample in samples]
    ends = statistics.interval(statistic, *arrays)
    return {name: _finite(statistic(*arrays)), INTERVALS[name]: ends and list(map(_finite, ends))}


def _finite(value: float) -> float | None:
    """None stands for "never", since JSON has no infinity."""
    return float(value) if math.isfinite(value) else None


def _add_ranks(rows: list[Row]) -> None:
    """Add to each row its number, its chance to beat each other row, and its test against row 1."""
    rewards = [np.array([run["score"] for run in row["runs"]]) for row in rows]
    labels, chances = [row["label"] for row in rows], statistics.chance_table(rewards)
    rows[0] |= dict.fromkeys(("chance_top_wins", "chance_top_wins_interval", "clear"))
    for i, (row, own) in enumerate(zip(rows, rewards, strict=True)):
        if i:
            row |= _estimate("chance_top_wins", statistics.chance_to_beat, rewards[0], own)
            row["clear"] = row["chance_top_wins"] > 0.5 and statistics.differ(rewards[0], own)
        row |= {"rank": i + 1, "beats": dict(zip(labels, chances[i].tolist(), strict=True))}
        del row["beats"][row["label"]]


def _verdicts(rows: list[Row]) -> list[str]:
    """Sentences that say which differences the seeds support, among the rows of row 1's task."""
    top, notes = rows[0]["label"], []
    rivals = [row for row in rows[1:] if row["task"] == rows[0]["task"]]
    if beaten := [row["label"] for row in rivals if row["clear"]]:
        notes.append(f"{top} scores higher than {named(beaten)} (Mann-Whitney, p < 0.05).")
    fewest = min(row["seeds"] for row in rows)
    if unclear := [row["label"] for row in rivals if not row["clear"]]:
        advice = f"it takes at least {MIN_SEEDS} of each"
        if fewest >= MIN_SEEDS:
            advice = "they may also be equally good"
        notes.append(f"Too few seeds to tell {top} from {named(unclear)}; {advice}.")
    if fewest == 1:
        notes.append("One seed is too few for an interval.")
    elif fewest < ENOUGH_SEEDS:
        notes.append(f"With fewer than {ENOUGH_SEEDS} seeds the intervals tend to be too narrow.")
    return notes


def named(things: Sequence[Any]) -> str:
    """The things as a list in a sentence, cut short if it is long."""
    lengths = itertools.accumulate(len(str(thing)) for thing in things)
    count = max(sum(length <= _MAX_LIST for length in lengths), 1)
    rest = f" and {len(things) - count} more" * (len(things) > count)
    return "; ".join(map(str, things[:count])) + rest


def _caption(env: str, scores: Iterable[Row], target: Target | None) -> str:
    counts = " or ".join(map(str, sorted({score.get("test_episodes", 0) for score in scores})))
    caption = f"{env}: each run's best model on {counts} new episodes, 95% intervals over seeds."
    if target:
        caption += f" Target: {target[0].removesuffix('_mean').replace('_', ' ')} {target[1]:g}."
    return caption
