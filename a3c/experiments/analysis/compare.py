"""Comparing settings by their final scores, each with intervals over its seeds."""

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
from a3c.experiments.analysis.comparison import Comparison
from a3c.experiments.analysis.table import INTERVALS, Table
from a3c.experiments.arguments import checked
from a3c.experiments.labels import distinct_labels
from a3c.experiments.scores import final_score
from a3c.models.library import same_env
from a3c.reporting.plots import Curve, curve
from a3c.reporting.runs import Run, find_runs, group_seeds
from a3c.reporting.text import Row

Target = tuple[str, float]  # a field of the test rows, and the value that it must reach

ENOUGH_SEEDS = 10  # with fewer, bootstrap intervals are too narrow
MIN_SEEDS = 4  # of each setting; with fewer, no difference can be significant
_MAX_LIST = 200  # characters
_LOG_DIR = FileSettings().log_dir


def compare(
    *runs: Any,
    target: float | None = None,
    num_episodes: int | None = None,
    log_dir: str | Path = _LOG_DIR,
    env: Any = None,
    encoder: Any = None,
    algo: Any = None,
) -> Comparison:
    """Rank the settings of finished runs by their final scores.

    Args:
        runs: runs and sweeps, as names, folders or results.
        target: the reward whose cost in steps and seconds is reported. The default is the runs'
            own target, or else the env's solved score.
        num_episodes: the new episodes that each run's best model plays. The default is 30.
        log_dir: where names are looked up.
        env, encoder, algo: your own code, where a model cannot import it; as in `evaluate`.

    Returns:
        A row for each setting, best first.
    """
    target = checked("target", target, values.optional(values.real()))
    episodes = checked("num_episodes", num_episodes, values.optional(values.count(1, 10**7)))
    if not (found := find_runs(runs, Path(log_dir))):
        raise BadInput("there is nothing to compare; name some runs or a sweep")
    unfinished = [run.path for run in found if not run.is_finished]
    if not (finished := [run for run in found if run.is_finished]):
        raise BadInput(f"no run has finished ({_named(unfinished)}); let them train to their end")
    _check_one_env(finished)
    groups = group_seeds(sorted(finished, key=lambda run: run.config["seed"]))
    labelled = dict(zip(distinct_labels([group[0] for group in groups]), groups, strict=True))
    chosen = None if target is None else ("reward_mean", target)
    table = compare_groups(labelled, chosen, episodes, env=env, encoder=encoder, algo=algo)
    if unfinished:
        table.notes.append(f"Left out as failed or unfinished: {_named(unfinished)}.")
    return Comparison(table)


def _check_one_env(runs: list[Run]) -> None:
    for run in runs:
        if not same_env(first := str(runs[0].setting["env"]), other := str(run.setting["env"])):
            raise BadInput(
                f"{runs[0].path} is a run of {first} and {run.path} of {other}; "
                "compare the runs of one env at a time"
            )
        run.setting["env"] = first  # an id may be spelt with or without its module


def compare_groups(
    groups: dict[str, list[Run]],
    target: Target | None = None,
    episodes: int | None = None,
    **code: Any,
) -> Table:
    """Score and rank labelled groups of seeds. The earlier group wins a tie."""
    runs = [run for group in groups.values() for run in group]
    hidden, console = not sys.stderr.isatty(), Console(stderr=True)
    shown = track(runs, "Scoring", console=console, transient=True, disable=hidden)
    played = {run: final_score(run.path, episodes, **code) for run in shown}
    scores = {run: played[run] or _last_test(run) for run in runs}
    target = target or _own_target(runs, scores.values())
    rows = [_row(label, group, scores, target) for label, group in groups.items()]
    rows.sort(key=lambda row: (-row["iqm"], -row["mean"]))
    _add_chances(rows)

    notes = _verdicts(rows)
    if lost := [run.path for run, score in played.items() if not score]:
        notes.append(f"With no best.pt to play, the last test is the score of {_named(lost)}.")
    if twice := [x for x, y in groups.items() if _repeats_a_seed(y, runs)]:
        notes.append(f"A seed occurs twice, so equal settings have several rows: {_named(twice)}.")
    env = str(runs[0].setting["env"])
    curves = [list(map(_test_curve, groups[row["label"]])) for row in rows]
    return Table(env, rows, _caption(env, scores.values(), target), notes, curves)


def _repeats_a_seed(group: list[Run], runs: list[Run]) -> bool:
    return sum(run.setting == group[0].setting for run in runs) > len(group)


def _last_test(run: Run) -> Row:
    if not run.rows["test"]:
        raise BadInput(f"{run.path} has neither a test nor a best.pt; leave it out")
    return run.rows["test"][-1]


def _cost(run: Run, field: str, target: float) -> tuple[float, float]:
    """Steps and seconds to the first full test that met the target. Infinite if none did."""
    for row in {row["steps"]: row for row in run.rows["test"]}.values():
        is_full = row.get("test_episodes", math.inf) >= run.config["eval_episodes"]
        if is_full and row.get(field, -math.inf) >= target:
            return row["steps"], row["seconds"]
    return math.inf, math.inf


def _own_target(runs: list[Run], scores: Iterable[Row]) -> Target | None:
    """The runs' target, else the env's solved score. The lowest counts, as runs stop at theirs."""
    candidates = [
        ("reward_mean", [run.config["target_reward"] for run in runs]),
        ("success_rate", [run.config["target_success"] for run in runs]),
        ("reward_mean", [score.get("solved_score") for score in scores]),
    ]
    for field, targets in candidates:
        if known := [target for target in targets if target is not None]:
            return field, min(known)
    return None


def _row(label: str, group: list[Run], scores: dict[Run, Row], target: Target | None) -> Row:
    rewards = [scores[run]["reward_mean"] for run in group]
    row: Row = {"label": label, "seeds": len(group)}
    row |= _estimate("mean", np.mean, rewards) | _estimate("iqm", statistics.iqm, rewards)
    if all("success_rate" in score for score in scores.values()):
        row |= _estimate("success_rate", statistics.iqm, [scores[x]["success_rate"] for x in group])
    runs = [
        {"folder": str(run.path), "seed": run.config["seed"], "score": reward}
        for run, reward in zip(group, rewards, strict=True)
    ]
    if target:
        steps, seconds = zip(*(_cost(run, *target) for run in group), strict=True)
        row |= {"target": {target[0]: target[1]}, "reached": sum(map(math.isfinite, steps))}
        for name, costs in (("steps_to_target", steps), ("seconds_to_target", seconds)):
            row |= _estimate(name, statistics.iqm, costs)
            for run, cost in zip(runs, costs, strict=True):
                run[name] = _finite(cost)
    return row | {"runs": runs}


def _estimate(name: str, statistic: Any, *samples: Any) -> Row:
    """A statistic and its interval, under their keys in a row."""
    arrays = [np.array(sample, float) for sample in samples]
    ends = statistics.interval(statistic, *arrays)
    return {name: _finite(statistic(*arrays)), INTERVALS[name]: ends and list(map(_finite, ends))}


def _finite(value: float) -> float | None:
    """None stands for "never", since JSON has no infinity."""
    return float(value) if math.isfinite(value) else None


def _add_chances(rows: list[Row]) -> None:
    """Add to each row its chance to beat every other, and how it fares against the top row."""
    rewards = {row["label"]: np.array([run["score"] for run in row["runs"]]) for row in rows}
    top = rewards[rows[0]["label"]]
    rows[0] |= dict.fromkeys(("chance_top_wins", "chance_top_wins_interval", "clear"))
    for row, own in zip(rows, rewards.values(), strict=True):
        if own is not top:
            row |= _estimate("chance_top_wins", statistics.chance_to_beat, top, own)
            row["clear"] = row["chance_top_wins"] > 0.5 and statistics.differ(top, own)
        others = ((label, x) for label, x in rewards.items() if x is not own)
        row["beats"] = {label: float(statistics.chance_to_beat(own, x)) for label, x in others}


def _verdicts(rows: list[Row]) -> list[str]:
    """Sentences that say which differences the seeds support."""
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
    """The things as a list in a sentence, cut short if it is long."""
    lengths = itertools.accumulate(len(str(thing)) for thing in things)
    count = max(sum(length <= _MAX_LIST for length in lengths), 1)
    rest = f" and {len(things) - count} more" * (len(things) > count)
    return "; ".join(map(str, things[:count])) + rest


def _caption(env: str, scores: Iterable[Row], target: Target | None) -> str:
    episodes = " or ".join(map(str, sorted({score.get("test_episodes", 0) for score in scores})))
    caption = f"{env}: each run's best model on {episodes} new episodes, 95% intervals over seeds."
    if target:
        caption += f" Target: {target[0].removesuffix('_mean').replace('_', ' ')} {target[1]:g}."
    return caption


def _test_curve(run: Run) -> Curve:
    """The test rewards, without a final test just past a test at the step limit."""
    steps, rewards = curve(run, "test", "reward_mean", "steps")
    kept = steps <= (limit if (limit := run.config["max_steps"]) in steps else math.inf)
    return steps[kept], rewards[kept]
