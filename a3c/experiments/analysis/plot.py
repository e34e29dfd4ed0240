"""Plotting the learning curves of runs."""

import difflib
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from a3c.config import values
from a3c.config.settings import FileSettings
from a3c.envs.metrics import PREFIX
from a3c.errors import BadInput
from a3c.experiments import tasks
from a3c.experiments.arguments import (
    IMAGE_FORMATS,
    check_format,
    checked,
    output_file,
    warn,
    writing,
)
from a3c.reporting import fonts, plots
from a3c.reporting.runs import SWEEP_FILE, Run, find_runs
from a3c.reporting.text import Row

_MAX_PANELS = 12
_LOG_DIR = FileSettings().log_dir


def plot(
    *runs: Any,
    out: str | Path | None = None,
    x: str = "steps",
    y: str | Sequence[str] = (),
    smooth: int | None = None,
    diagnostics: bool = False,
    baseline: Any = None,
    log_dir: str | Path = _LOG_DIR,
    env: Any = None,
) -> Figure:
    """Draw reward curves. Runs that differ only in their seed become a mean with a band.

    Args:
        runs: runs and sweeps, as names, folders or results. The default is the newest.
        out: a .png, .svg or .pdf file to write.
        x: "steps", "time" or "episodes".
        y: fields of metrics.jsonl to draw in place of the reward, one panel each.
        smooth: the width of the moving average, in points. None is a 25th of each curve.
        diagnostics: draw entropy, losses, KL and throughput in place of the reward.
        baseline: "random", "module:function", a function from an observation to an action, or a
            list of these. Each is scored as in `compare`, and drawn as a horizontal line.
        log_dir: where names are looked up.
        env: your own env for the baselines, where a model cannot import it.

    Returns:
        The matplotlib figure.
    """
    x = checked("x", x, values.choice("steps", "time", "episodes"))
    smooth = None if smooth is None else max(checked("smooth", smooth, values.count(0)), 1)
    if len(keys := [y] if isinstance(y, str) else y) > _MAX_PANELS:
        raise BadInput(f"a plot holds {_MAX_PANELS} panels; give --y fewer times")
    if diagnostics and (keys or baseline):
        raise BadInput("the diagnostics have their own panels; drop --y and --baseline")
    if out is not None:
        check_format(out, IMAGE_FORMATS)
    if not (named := find_runs(runs or [_newest(Path(log_dir))], Path(log_dir))):
        raise BadInput("there is nothing to plot; name some runs or a sweep")
    if not (found := [run for run in named if run.has_log and any(run.rows.values())]):
        raise BadInput(f"{named[0].path / 'metrics.jsonl'} holds no rows; let the run train first")
    if diagnostics:
        figure = plots.draw_diagnostics(found, x, smooth)
    else:
        fields = [_field(key, found) for key in keys]
        levels = _baseline_levels(baseline, found, env) if baseline else {}
        figure = plots.draw_rewards(found, x, smooth, fields, levels)
    if mixed := tasks.mixed_tasks_note([run.setting for run in found if run.config]):
        figure.axes[0].set_title("different tasks", loc="right", fontsize="small", color="C3")
        warn(mixed)
    if fonts.lacks_a_font(figure):
        warn(fonts.NO_FONT_NOTE)
    if out is not None:
        with writing(path := output_file(out, IMAGE_FORMATS)):
            plots.save(figure, path)
    return figure


def _baseline_levels(baseline: Any, runs: list[Run], env: Any) -> dict[str, Row]:
    """Each baseline's test fields, averaged over the seeds."""
    from a3c.experiments.analysis.baselines import score_baselines  # only this needs torch

    levels = {}
    for label, by_run in score_baselines(baseline, [run for run in runs if run.config], env=env):
        scores = list(by_run.values())
        fields = set(scores[0]).intersection(*scores)
        levels[label] = {name: statistics.fmean(x[name] for x in scores) for name in fields}
    return levels


def _newest(log_dir: Path) -> Path:
    if not (logs := [*log_dir.glob("*/metrics.jsonl"), *log_dir.glob(f"*/{SWEEP_FILE}")]):
        raise BadInput(f"there is no run in {log_dir}; name a run's folder, or --log-dir")
    return max(logs, key=lambda path: path.stat().st_mtime).parent


def _field(key: str, runs: list[Run]) -> str:
    """The logged field that `key` names. An env's own metric needs no prefix."""
    logged = {name for run in runs for rows in run.rows.values() for row in rows for name in row}
    if name := next((name for name in (key, PREFIX + key) if name in logged), None):
        return name
    alike = difflib.get_close_matches(key, logged - {"kind"}, n=40, cutoff=0)
    raise BadInput(f"no row has {key[:100]!r}; give --y one of {', '.join(alike)}")
