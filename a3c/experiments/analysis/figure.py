"""The figure of a comparison: learning curves above, and each estimate with its interval below."""

import textwrap
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from a3c.experiments.analysis import statistics
from a3c.experiments.analysis.table import INTERVALS, Table
from a3c.reporting import plots
from a3c.reporting.text import Row

# Okabe and Ito's palette, for colour-blind readers. Its length limits the number of rows drawn.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_BAND_RESAMPLES = 2000
_LABEL_WIDTH = 30
# Journals refuse Type 3 fonts.
_STYLE: dict[Any, Any] = {"font.size": 9, "axes.titlesize": 9, "pdf.fonttype": 42}
# Each panel's estimate, with its title and the field of a run that gives the dots.
_PANELS = {
    "iqm": ("final score", "score"),
    "steps_to_target": ("steps to target", "steps_to_target"),
    "seconds_to_target": ("seconds to target", "seconds_to_target"),
    "chance_top_wins": ("P(top row wins)", ""),
}


def save(table: Table, path: Path) -> None:
    with matplotlib.rc_context(_STYLE):
        plots.save(draw(table), path, dpi=200)


def draw(table: Table) -> Figure:
    rows = table.rows[: len(_COLOURS)]
    labels = [_wrapped(row["label"]) for row in rows]
    lines = max(label.count("\n") + 1 for label in labels)
    lower = 0.75 + len(rows) * (0.16 + 0.14 * lines)
    upper = max(3.4, lower - 0.6)  # heights in inches, with room for the legend
    figure = Figure(figsize=(7, upper + lower), layout="constrained")
    above, below = figure.subfigures(2, squeeze=False, height_ratios=(upper, lower))[:, 0]

    axes = above.subplots()
    for row, label, curves, colour in zip(rows, labels, table.curves, _COLOURS, strict=False):
        plots.draw_seeds(axes, curves, _iqm_band, color=colour, linewidth=1.8)
        axes.plot([], [], color=colour, linewidth=2, label=f"{label} (n={row['seeds']})")
    if (target := rows[0].get("target", {}).get("reward_mean")) is not None:
        axes.axhline(target, color="0.4", linewidth=0.8, linestyle=":", label="target")
    total = len(table.rows)
    left_out = f" (the best {len(rows)} of {total} settings)" * (total > len(rows))
    axes.set_title(plots.literal(table.env) + left_out, loc="left", fontweight="bold")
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
    if "steps_to_target" in names and any(row["reached"] < row["seeds"] for row in rows):
        key += " k/n: only k seeds reached the target."
    below.supxlabel(key, fontsize=8, color="0.4")
    return figure


def _wrapped(label: str) -> str:
    lines = textwrap.wrap(label, _LABEL_WIDTH, max_lines=4, break_on_hyphens=False)
    return "\n".join(map(plots.literal, lines))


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
        if name.endswith("target") and row["reached"] < row["seeds"]:
            share = f"{row['reached']}/{row['seeds']}"
            axes.text(axes.get_xlim()[1], place, share, ha="right", va="center", fontsize=7)
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.set_title(title)
    plots.style_axes(axes, ticks=3)
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    axes.grid(False, axis="y")
