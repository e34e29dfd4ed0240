"""Comparing the settings of finished runs, in one table for each env."""

import math
import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from a3c.config import values
from a3c.config.settings import FileSettings
from a3c.errors import BadInput
from a3c.experiments.analysis.baselines import score_baselines
from a3c.experiments.analysis.comparison import Comparison
from a3c.experiments.analysis.log_columns import read_tests
from a3c.experiments.analysis.ranking import Target, named, rank
from a3c.experiments.analysis.table import Table
from a3c.experiments.arguments import checked
from a3c.experiments.labels import distinct_labels
from a3c.experiments.scores import final_score, stored_score, tested_against
from a3c.reporting.runs import Run, find_runs, group_seeds
from a3c.reporting.text import Row

_LOG_DIR = FileSettings().log_dir


def compare(
    *runs: Any,
    target: float | None = None,
    num_episodes: int | None = None,
    baseline: Any = None,
    log_dir: str | Path = _LOG_DIR,
    env: Any = None,
    encoder: Any = None,
    algo: Any = None,
) -> Comparison:
    """Rank the settings of finished runs by their final scores.

    Args:
        runs: runs, sweeps and folders of them, as names, folders or results.
        target: the reward whose cost in steps and seconds is reported. The default is the runs'
            own target, or else the env's solved score.
        num_episodes: the new episodes that each run's best model plays. The default is 30.
        baseline: "random", "module:function", a function from an observation to an action, or a
            list of these. Each plays the same episodes as the models, and gets a row.
        log_dir: where names are looked up.
        env, encoder, algo: your own code, where a model cannot import it; as in `evaluate`.

    Returns:
        A row for each setting, best first, one env after another.
    """
    target = checked("target", target, values.optional(values.real()))
    episodes = checked("num_episodes", num_episodes, values.optional(values.count(1, 10**7)))
    if not (found := find_runs(runs, Path(log_dir))):
        raise BadInput("there is nothing to compare; name some runs or a sweep")
    by_env: dict[str, list[Run]] = {}
    for run in filter(lambda run: run.is_finished, found):
        by_env.setdefault(str(run.setting["env"]), []).append(run)
    unfinished = [run.path for run in found if not run.is_finished]
    if not by_env:
        raise BadInput(f"no run has finished ({named(unfinished)}); let them train to their end")
    if len(by_env) > 1 and (env is not None or target is not None):
        raise BadInput(
            f"--env and --target are for the runs of one env, and these are of {named([*by_env])}; "
            "compare one env at a time"
        )
    tables, code = [], {"env": env, "encoder": encoder, "algo": algo}
    chosen = None if target is None else ("reward_mean", target)
    for own in by_env.values():
        groups = group_seeds(sorted(own, key=lambda run: run.config["seed"]))
        labelled = dict(zip(distinct_labels([group[0] for group in groups]), groups, strict=True))
        tables.append(compare_groups(labelled, chosen, episodes, baseline, **code))
    if unfinished:
        tables[-1].notes.append(f"Left out as failed or unfinished: {named(unfinished)}.")
    return Comparison(tables)


def compare_groups(
    groups: dict[str, list[Run]],
    target: Target | None = None,
    episodes: int | None = None,
    baseline: Any = None,
    **code: Any,
) -> Table:
    """Score and rank labelled groups of seeds of one env. The arguments are those of `compare`."""
    runs = [run for group in groups.values() for run in group]
    scores: dict[Run, Row] = {}
    substitutes: dict[str, list[Path]] = {}
    hidden, console = not sys.stderr.isatty(), Console(stderr=True)
    for run in track(runs, "Scoring", console=console, transient=True, disable=hidden):
        scores[run], substitute = _score(run, episodes, code)
        if substitute:
            substitutes.setdefault(substitute, []).append(run.path)
    count = episodes or stored_score(runs[0]).get("test_episodes")
    baselines = score_baselines(baseline, runs, count, **code) if baseline else []
    table = rank(groups, scores, target, baselines)
    table.notes += [f"{why} is the score of {named(x)}." for why, x in substitutes.items()]
    if opponents := sorted({x for run in runs if (x := tested_against(run))}):
        table.notes.append(f"The final scores are against {' or '.join(opponents)}.")
    return table


def _score(run: Run, episodes: int | None, code: Row) -> tuple[Row, str | None]:
    """The run's final score. If it cannot be played: the best substitute, and what that is."""
    summary, cause = run.summary, "With no best.pt to play"
    try:
        if score := final_score(run, episodes, **code):
            return score, None
    except BadInput:
        if any(code.values()) or not (stored_score(run) or "final_reward" in summary):
            raise
        cause = "Since its env or code cannot be rebuilt here"
    if stored := stored_score(run):
        return stored, f"{cause}, score.json"
    if "final_reward" in summary:
        own = {"reward_mean": summary["final_reward"], "test_episodes": summary["final_episodes"]}
        if summary.get("final_success_rate") is not None:
            own["success_rate"] = summary["final_success_rate"]
        return own, f"{cause}, final_reward"
    tests = read_tests(run.path / "metrics.jsonl")
    if not len(tests["steps"]):
        raise BadInput(f"{run.path} has neither a test nor a best.pt; leave it out")
    last = {name: x[-1].item() for name, x in tests.items() if math.isfinite(x[-1])}
    return last | {"test_episodes": int(last.get("test_episodes", 0))}, f"{cause}, the last test"
