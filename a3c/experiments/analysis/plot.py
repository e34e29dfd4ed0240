"""Plotting the learning curves of runs."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from a3c.config import values
from a3c.config.settings import FileSettings
from a3c.envs.metrics import PREFIX
from a3c.errors import BadInput
from a3c.experiments.arguments import IMAGE_FORMATS, checked, output_file
from a3c.reporting import plots
from a3c.reporting.runs import Run, find_runs

_MAX_PANELS = 12
_LOG_DIR = FileSettings().log_dir


def plot(
    *runs: Any,
    out: str | Path | None = None,
    x: str = "steps",
    y: Sequence[str] = (),
    smooth: int | None = None,
    diagnostics: bool = False,
    log_dir: str | Path = _LOG_DIR,
) -> Figure:
    """Draw reward curves. Runs that differ only in their seed become a mean with a band.

    Args:
        runs: runs and sweeps, as names, folders or results. The default is the newest run.
        out: a .png, .svg or .pdf file to write.
        x: "steps", "time" or "episodes".
        y: fields of metrics.jsonl to draw in place of the reward, one panel each.
        smooth: the width of the moving average, in points. None is a 25th of each curve.
        diagnostics: draw entropy, losses, KL and throughput in place of the reward.
        log_dir: where names are looked up.

    Returns:
        The matplotlib figure.
    """
    x = checked("x", x, values.choice("steps", "time", "episodes"))
    smooth = None if smooth is None else max(checked("smooth", smooth, values.count(0)), 1)
    if len(y) > _MAX_PANELS:
        raise BadInput(f"a plot holds {_MAX_PANELS} panels; give --y fewer times")
    named = find_runs(runs or [_newest(Path(log_dir))], Path(log_dir))
    path = None if out is None else output_file(out, IMAGE_FORMATS)
    if not (found := [run for run in named if run.has_log and any(run.rows.values())]):
        raise BadInput(f"{named[0].path / 'metrics.jsonl'} holds no rows; let the run train first")
    if diagnostics:
        figure = plots.draw_diagnostics(found, x, smooth)
    else:
        figure = plots.draw_rewards(found, x, smooth, [_field(key, found) for key in y])
    if path:
        plots.save(figure, path)
    return figure


def _newest(log_dir: Path) -> Path:
    if not (logs := list(log_dir.glob("*/metrics.jsonl"))):
        raise BadInput(f"there is no run in {log_dir}; name a run's folder, or --log-dir")
    return max(logs, key=lambda path: path.stat().st_mtime)


def _field(key: str, runs: list[Run]) -> str:
    """The logged field that `key` names. An env's own metric needs no prefix."""
    logged = {name for run in runs for rows in run.rows.values() for row in rows for name in row}
    if name := next((name for name in (key, PREFIX + key) if name in logged), None):
        return name
    alike = difflib.get_close_matches(key, logged - {"kind"}, n=40, cutoff=0)
    raise BadInput(f"no row has {key[:100]!r}; give --y one of {', '.join(alike)}")
