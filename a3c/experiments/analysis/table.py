"""The comparison of one env's settings, as text for the terminal, Markdown and notebooks."""

import itertools
import shutil
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.cells import cell_len

from a3c.experiments.analysis import layout
from a3c.reporting import text
from a3c.reporting.text import Row

# The key of each estimate in a row, with the key of its interval.
INTERVALS = {
    "iqm": "iqm_interval",
    "mean": "interval",
    "success_rate": "success_rate_interval",
    "steps_to_target": "steps_to_target_interval",
    "seconds_to_target": "seconds_to_target_interval",
    "chance_top_wins": "chance_top_wins_interval",
}
_COSTS = ("reached", "steps to target", "seconds to target")
_WORDS = ("setting", "runs")  # the columns that align left
_MIN_WIDTH = 80  # characters
_MAX_NAMES = 3


@dataclass
class Table:
    env: str
    rows: list[Row]  # one for each setting, best first
    caption: str
    notes: list[str]
    curves: list[list[tuple[np.ndarray, np.ndarray]]]  # test steps and rewards, by row and seed

    def __str__(self) -> str:
        """The scores, then the cost of the target. Side by side they would not fit a terminal."""
        cells, width = self._cells(), max(shutil.get_terminal_size().columns, _MIN_WIDTH)
        scores = [{k: x for k, x in row.items() if k not in _COSTS} for row in cells]
        costs = [{k: x for k, x in row.items() if k in ("#", "setting", *_COSTS)} for row in cells]
        tables = [_fitted(part, width) for part in (scores, costs) if len(part[0]) > 2]
        caption, *notes = (textwrap.fill(x, width) for x in self._sentences())
        return "\n\n".join([caption, *tables, "\n".join(notes)]).rstrip()

    def markdown(self) -> str:
        caption, *notes = map(layout.markdown_text, self._sentences())
        return "\n\n".join([caption, layout.markdown_table(self._cells(), _WORDS), *notes]) + "\n"

    def html(self) -> str:
        return layout.html_table(self._cells(), self.caption, self.notes)

    def _sentences(self) -> list[str]:
        return list(map(text.one_line, [self.caption, *self.notes]))

    def _cells(self) -> list[dict[str, str]]:
        """Each row's text, by the column's title."""
        scale = max(abs(row["mean"]) for row in self.rows)
        reward = "{:,.1f}".format if 10 <= scale < 1e7 else "{:.3g}".format
        columns: dict[str, tuple[str, Callable[[float], str]]] = {
            "iqm": ("IQM", reward),
            "mean": ("mean", reward),
            "success_rate": ("success", "{:.0%}".format),
            "steps_to_target": ("steps to target", lambda x: text.compact(float(f"{x:.3g}"))),
            "seconds_to_target": ("seconds to target", lambda x: f"{x:,.{int(x < 100)}f}"),
            "chance_top_wins": ("P(top row wins)", "{:.2f}".format),
        }
        table = []
        for row in self.rows:
            names, more = row["names"][:_MAX_NAMES], len(row["names"][_MAX_NAMES:])
            cells = {"#": str(row["rank"]), "setting": row["label"]}
            cells["runs"] = ", ".join(names) + f" and {more} more" * bool(more) or "-"
            cells["seeds"] = str(row["seeds"])
            for name, (title, form) in columns.items():
                if name == "steps_to_target" and name in row:
                    cells["reached"] = (
                        "-" if row["baseline"] else f"{row['reached']}/{row['seeds']}"
                    )
                if any(other.get(name) is not None for other in self.rows):
                    cells[title] = _estimate(row[name], row[INTERVALS[name]], form)
            table.append(cells)
        return table


def _fitted(rows: list[dict[str, str]], width: int) -> str:
    """The rows as a text table. If that is too wide, each label gets a line above its figures."""
    lines = layout.text_lines(rows, _WORDS)
    if max(map(cell_len, lines)) > width:
        figures = [{k: x for k, x in row.items() if k not in ("#", *_WORDS)} for row in rows]
        head, rule, *body = ("   " + line for line in layout.text_lines(figures, ()))
        titles = [f"{x['#']}  {x['setting']}  ({x.get('runs', '-')})" for x in rows]
        titles = [text.one_line(title.removesuffix("  (-)")) for title in titles]
        lines = [head, rule, *itertools.chain(*zip(titles, body, strict=True))]
    return "\n".join(lines)


def _estimate(value: float | None, interval: Any, form: Callable[[float], str]) -> str:
    ends = ["never" if end is None else form(end) for end in interval or ()]
    return "-" if value is None else form(value) + f" [{', '.join(ends)}]" * bool(ends)
