"""Reward curves and diagnostics, from the files of live, finished or killed runs."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from a3c.errors import printable
from a3c.experience.report import RECENT_EPISODES
from a3c.reporting import text
from a3c.reporting.run_folder import RunFolder
from a3c.reporting.text import Row
from a3c.storage import replacing

_MAX_POINTS = 2000
_TRAINING_POINTS = 200
_COLOURS = [colormaps["tab10"](i) for i in range(10)]
# Runs that differ only in these are seeds of one setting.
_INCIDENTAL = {
    *("seed", "run_name", "log_dir", "save_model_dir", "quiet", "tensorboard_logger", "versions"),
    "origins",
    *("max_time", "max_steps", "max_episodes", "target_reward", "target_success"),
}
_DIAGNOSTICS = {
    "entropy": "entropy",
    "policy_loss": "policy loss",
    "value_loss": "value loss",
    "kl": "KL divergence",
    "explained_variance": "explained variance",
    "steps_per_second": "steps per second",
    "grad_norm": "gradient norm",
    "clip_fraction": "clip fraction",
    "policy_lag": "policy lag (updates)",
    "importance_ratio": "importance ratio",
    "q_mean": "mean action value",
    "temperature": "temperature",
    "held_out_loss": "held-out loss",
    "discriminator_accuracy": "discriminator accuracy",
    "imitation_reward": "imitation reward",
    "return_std": "spread of the returns",
}

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Run:
    name: str
    config: dict[str, Any]
    rows: dict[str, list[Row]]
    games: Sequence[Row] = ()

    @classmethod
    def read(cls, folder: RunFolder) -> "Run":
        name = folder.path.resolve().name
        return cls(name, folder.read_config(), folder.read_rows(), folder.read_episodes())

    def curve(self, kind: str, field: str, x: str) -> Curve:
        column = "seconds" if x == "time" else x
        rows = [row for row in self.rows[kind] if field in row and column in row]
        xs, ys = (np.array([row[name] for row in rows], float) for name in (column, field))
        return xs, ys

    def training_rewards(self, x: str) -> Curve:
        """From the games themselves, since a short run has only a few train rows."""
        # A run that an earlier release began has not logged its first games.
        if not self.games or self.games[0]["episodes"] > RECENT_EPISODES:
            return self.curve("train", "train_reward", x)
        column = "seconds" if x == "time" else x
        table = np.array([(game[column], game["reward"]) for game in self.games])
        parts = np.array_split(
            table, min(math.ceil(len(table) / RECENT_EPISODES), _TRAINING_POINTS)
        )
        xs, ys = np.array([part.mean(0) for part in parts]).T
        return xs, ys


def smoothed(values: np.ndarray, window: int) -> np.ndarray:
    """A centred moving average that narrows at the ends, so it neither lags nor droops."""
    places = np.arange(len(values))
    reach = np.minimum(window // 2, np.minimum(places, places[::-1]))
    sums = np.concatenate([[0], np.cumsum(values)])
    return np.asarray((sums[places + reach + 1] - sums[places - reach]) / (2 * reach + 1))


def group_seeds(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs by legend label."""
    groups: dict[str, list[Run]] = {}
    for number, run in enumerate(runs):
        setting = {name: value for name, value in run.config.items() if name not in _INCIDENTAL}
        key = json.dumps(setting, sort_keys=True) if setting else str(number)
        # The same seed twice is a comparison of two runs, not a sample.
        if any(other.config["seed"] == run.config.get("seed") for other in groups.get(key, [])):
            key = str(number)
        groups.setdefault(key, []).append(run)
    labelled: dict[str, list[Run]] = {}
    for group in groups.values():
        label = group[0].name + (f" and {len(group) - 1} more seeds" if len(group) > 2 else "")
        label = f"{label}, {group[1].name}" if len(group) == 2 else label
        labelled[label if label not in labelled else f"{label} ({len(labelled) + 1})"] = group
    return labelled


def plain(label: object) -> str:
    """Neither mathematics nor, by a leading underscore, hidden from the legend."""
    return "\u200b" * str(label).startswith("_") + printable(label).replace("$", r"\$")


def _draw(axes: Axes, curves: list[Curve], smooth: int | None, colour: Any, **style: Any) -> None:
    """One run smoothed over its raw points, or several as their mean and range."""
    curves = [curve for curve in curves if len(curve[0])]
    lines = [(x, smoothed(y, smooth or len(y) // 25)) for x, y in curves]
    if len(curves) == 1:
        (x, raw), (_, y) = curves[0], lines[0]
        shown = np.unique(np.linspace(0, len(x) - 1, _MAX_POINTS).astype(int))
        if style.get("linestyle") != "--":
            size = 36 if len(x) < 30 else 8
            axes.scatter(x[shown], raw[shown], s=size, color=colour, alpha=0.45, linewidths=0)
        axes.plot(x[shown], y[shown], color=colour, **style)
    elif curves:
        # Only where every seed was measured. Beyond that, each is a thin line of its own.
        first, last = max(x[0] for x, _ in lines), min(x[-1] for x, _ in lines)
        grid = np.unique(np.linspace(first, last, 400 * (first <= last)))
        table = np.array([np.interp(grid, x, y) for x, y in lines])
        if style.get("linestyle") != "--":
            axes.fill_between(
                grid, table.min(0), table.max(0), color=colour, alpha=0.2, linewidth=0
            )
        lone: dict[str, Any] = {"marker": "."} if first == last else {}
        axes.plot(grid, table.mean(0), color=colour, **style | lone)
        thin: dict[str, Any] = style | {"linewidth": 0.6, "alpha": 0.5, "label": None}
        for x, y in lines:
            for part in _parts_outside(x, first, last):
                thin["marker"] = "." if len(part) == 1 else None
                axes.plot(part, np.interp(part, x, y), color=colour, **thin)


def _parts_outside(x: np.ndarray, first: float, last: float) -> list[np.ndarray]:
    """A curve's places up to `first` and from `last` on."""
    if first > last:
        return [x]
    parts = np.append(x[x < first], first), np.append(last, x[x > last])
    return [part for part in parts if len(part) > 1]


def _finish(axes: Axes, x: str) -> None:
    axes.set_xlim(left=0)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: text.compact(value)))
    axes.set_xlabel("time (seconds)" if x == "time" else x)


def _title(runs: Sequence[Run]) -> str:
    return plain(", ".join(dict.fromkeys(str(run.config.get("env", "")) for run in runs)))


def draw_rewards(runs: Sequence[Run], x: str = "steps", smooth: int | None = None) -> Figure:
    panels = [("reward", "reward_mean", "train_reward")]
    if any("success_rate" in row for run in runs for row in run.rows["test"]):
        panels.append(("success rate", "success_rate", "train_success"))
    return _draw_panels(runs, panels, x, smooth)


def draw_fields(
    runs: Sequence[Run], fields: Sequence[str], x: str = "steps", smooth: int | None = None
) -> Figure:
    """A panel for each of these fields of the logs' rows."""
    return _draw_panels(runs, [(plain(field), field, field) for field in fields], x, smooth)


def _draw_panels(
    runs: Sequence[Run], panels: list[tuple[str, str, str]], x: str, smooth: int | None
) -> Figure:
    """Each panel is a label, a field of the test rows and a field of the train rows."""
    figure = Figure(figsize=(8, 1.8 + 3 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False)[:, 0]
    groups = group_seeds(runs)
    for axes, (name, test_field, train_field) in zip(grid, panels, strict=True):
        for number, (label, group) in enumerate(groups.items()):
            colour = _COLOURS[number % len(_COLOURS)]
            tests = [run.curve("test", test_field, x) for run in group]
            _draw(axes, tests, smooth, colour, linewidth=2)
            axes.plot([], [], color=colour, linewidth=2, label=plain(label))
            training = [
                run.training_rewards(x)
                if train_field == "train_reward"
                else run.curve("train", train_field, x)
                for run in group
            ]
            # A lone point makes no line.
            marker = "." if all(len(xs) == 1 for xs, _ in training) else None
            style = {"linewidth": 1, "linestyle": "--", "alpha": 0.8, "marker": marker}
            _draw(axes, training, smooth, colour, **style)
        axes.set_ylabel(name)
        _finish(axes, x)
        if test_field == "success_rate":
            axes.set_ylim(-0.03, 1.03)
    grid[0].plot([], [], color="grey", linewidth=1, linestyle="--", label="training (solid: test)")
    figure.legend(
        *grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    grid[0].set_title(_title(runs), loc="left")
    return figure


def draw_diagnostics(runs: Sequence[Run], x: str = "steps", smooth: int | None = None) -> Figure:
    logged = {name for run in runs for row in run.rows["train"][-_MAX_POINTS:] for name in row}
    fields = [name for name in _DIAGNOSTICS if name in logged] or ["steps_per_second"]
    rows = math.ceil(len(fields) / 3)
    figure = Figure(figsize=(11, 0.6 + 2.5 * rows))
    # Fixed margins: working them out would double the time that a run takes to exit.
    height = figure.get_figheight()
    figure.subplots_adjust(0.07, 0.55 / height, 0.98, 1 - 0.75 / height, wspace=0.28, hspace=0.55)
    groups = group_seeds(runs)
    for place, field in enumerate(fields, 1):
        axes = figure.add_subplot(rows, 3, place)
        for number, (label, group) in enumerate(groups.items()):
            curves = [run.curve("train", field, x) for run in group]
            _draw(axes, curves, smooth, _COLOURS[number % len(_COLOURS)], label=plain(label))
        axes.set_title(_DIAGNOSTICS[field], loc="left", fontsize="medium", y=1)
        _finish(axes, x)
        if place == 1 and len(groups) > 1:
            axes.legend(frameon=False, fontsize="x-small")
    figure.suptitle(_title(runs), x=0.07, horizontalalignment="left")
    return figure


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)
