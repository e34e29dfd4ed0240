"""The figure of a comparison: learning curves above, and each estimate with its interval below."""

import textwrap
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from a3c.experiments.analysis import statistics
from a3c.experiments.analysis.table import INTERVALS, Table
from a3c.experiments.arguments import warn, writing
from a3c.reporting import fonts, plots
from a3c.reporting.text import Row, one_line

# Okabe and Ito's palette, for colour-blind readers. Its length limits the number of rows drawn.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_BAND_RESAMPLES = 2000
_LABEL_WIDTH = 30
_MAX_ENVS = 12
# Journals refuse Type 3 fonts.
_STYLE: dict[Any, Any] = {"font.size": 9, "axes.titlesize": 9, "pdf.fonttype": 42}
# Each panel's estimate, with its title and the field of a run that gives the dots.
_PANELS = {
    "iqm": ("final score", "score"),
    "steps_to_target": ("steps to target", "steps_to_target"),
    "seconds_to_target": ("seconds to target", "seconds_to_target"),
    "chance_top_wins": ("P(top row wins)", ""),
}


def save(tables: list[Table], path: Path) -> None:
    with matplotlib.rc_context(_STYLE), writing(path):
        plots.save(figure := draw(tables), path, dpi=200)
    if fonts.lacks_a_font(figure):
        warn(fonts.NO_FONT_NOTE)
    if len(tables) > _MAX_ENVS:
        warn(f"{path} shows only the first {_MAX_ENVS} of the {len(tables)} envs.")


def draw(tables: list[Table]) -> Figure:
    """Draw the envs' tables one below the other."""
    tables = tables[:_MAX_ENVS]
    heights = [height for table in tables for height in _heights(table.rows[: len(_COLOURS)])]
    figure = Figure(figsize=(7, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for table, above, below in zip(tables, parts[::2], parts[1::2], strict=True):
        _draw_table(table, above, below)
    fonts.add_fallback_fonts(figure)
    return figure


def _heights(rows: list[Row]) -> tuple[float, float]:
    """Inches for the curves, with room for their legend, and for the estimates."""
    lines = max(_label(row).count("\n") + 1 for row in rows)
    lower = 0.9 + len(rows) * (0.16 + 0.14 * lines)
    return max(3.4, lower - 0.6), lower


def _draw_table(table: Table, above: SubFigure, below: SubFigure) -> None:
    rows = table.rows[: len(_COLOURS)]
    labels = list(map(_label, rows))
    axes = above.subplots()
    for row, label, curves, colour in zip(rows, labels, table.curves, _COLOURS, strict=False):
        plots.draw_seeds(axes, curves, _iqm_band, color=colour, linewidth=1.8)
        if row["baseline"]:
            axes.axhline(row["iqm"], color=colour, linestyle="-.", label=label)
        else:
            axes.plot([], [], color=colour, linewidth=2, label=f"{label} (n={row['seeds']})")
    targets: Row = next((row["target"] for row in rows if row.get("target")), {})
    if (target := targets.get("reward_mean")) is not None:
        axes.axhline(target, color="0.4", linewidth=0.8, linestyle=":", label="target")
    total = len(table.rows)
    left_out = f" (the best {len(rows)} of {total} settings)" * (total > len(rows))
    axes.set_title(fonts.literal(table.env) + left_out, loc="left", fontweight="bold")
    axes.set_ylabel("test reward")
    plots.style_axes(axes, "environment steps")
    if max(map(len, labels)) > 15 or len(rows) > 3:
        above.legend(loc="outside right center", frameon=False, fontsize=8)
    else:
        axes.legend(frameon=False)

    names = [x for x in _PANELS if any(row.get(x) is not None for row in rows)]
    panels = below.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        _draw_estimates(axes, rows, name)
    panels[0].set_yticks(range(len(rows)), labels)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    key = "Interquartile means with 95% bootstrap intervals; a dot is a seed."
    if "steps_to_target" in names and any(map(_missed_target, rows)):
        key += " k/n: only k seeds reached the target."
    if len({row["task"] for row in rows}) > 1:
        key += "\nThe rows are scored on different tasks."
    below.supxlabel(key, fontsize=8, color="0.4")


def _missed_target(row: Row) -> bool:
    return not row["baseline"] and row["reached"] < row["seeds"]


def _label(row: Row) -> str:
    label = one_line(f"{row['rank']}. {row['label']}")
    lines = textwrap.wrap(label, _LABEL_WIDTH, max_lines=4, break_on_hyphens=False)
    return "\n".join(map(fonts.literal, lines))


def _iqm_band(rewards: np.ndarray) -> tuple[np.ndarray, ...]:
    line = statistics.iqm(rewards)
    ends = statistics.interval(statistics.iqm, rewards, resamples=_BAND_RESAMPLES)
    return line, *(ends or (line, line))


def _draw_estimates(axes: Axes, rows: list[Row], name: str) -> None:
    """Draw one panel: a dot for each seed, a tick for the estimate and a bar for its interval."""
    title, field = _PANELS[name]
    for place, (row, colour) in enumerate(zip(rows, _COLOURS, strict=False)):
        dots = [run[field] for run in row["runs"] if run.get(field) is not None]
        heights = place + np.linspace(-0.3, 0.3, len(dots) + 2)[1:-1]  # keeps equal dots apart
        axes.scatter(dots, heights, s=7, color=colour, linewidths=0, zorder=3)
        if row[name] is not None:
            axes.vlines(row[name], place - 0.3, place + 0.3, color="black", linewidth=1.2, zorder=4)
    if name == "chance_top_wins":
        axes.axvline(0.5, color="0.4", linewidth=0.8, linestyle=":")
        axes.set_xlim(-0.04, 1.04)
    ends = [end for row in rows for end in row[INTERVALS[name]] or () if end is not None]
    if name.endswith("target"):
        axes.set_xlim(0, 1.2 * max(axes.get_xlim()[1], *ends, 0))
    for place, (row, colour) in enumerate(zip(rows, _COLOURS, strict=False)):
        low, high = row[INTERVALS[name]] or (None, None)
        if low is not None and row[name] is not None:
            high = axes.get_xlim()[1] if high is None else high  # "never" runs off the edge
            axes.barh(place, high - low, 0.6, low, color=colour, alpha=0.3)
        if name.endswith("target") and _missed_target(row):
            share = f"{row['reached']}/{row['seeds']}"
            axes.text(axes.get_xlim()[1], place, share, ha="right", va="center", fontsize=7)
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.set_title(title)
    plots.style_axes(axes, ticks=3)
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    axes.grid(False, axis="y")
