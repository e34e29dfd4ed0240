"""The comparison of one env's settings, and its text forms: the terminal and Markdown."""

import io
import itertools
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from a3c.errors import printable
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
_MIN_WIDTH, _UNLIMITED_WIDTH = 80, 10_000  # columns


@dataclass
class Table:
    env: str
    rows: list[Row]  # one for each setting, best first
    caption: str
    notes: list[str]
    curves: list[list[tuple[np.ndarray, np.ndarray]]]  # test steps and rewards, by row and seed

    def __str__(self) -> str:
        """The scores, then the cost of the target. Side by side they would not fit a terminal."""
        cells, width = self._cells(), max(Console().width, _MIN_WIDTH)
        scores = [{k: x for k, x in row.items() if k not in _COSTS} for row in cells]
        costs = [{k: x for k, x in row.items() if k in ("setting", *_COSTS)} for row in cells]
        tables = [_fitted(part, width) for part in (scores, costs) if len(part[0]) > 1]
        notes = "\n".join(textwrap.fill(note, width) for note in self.notes)
        return printable("\n\n".join([textwrap.fill(self.caption, width), *tables, notes]).rstrip())

    def markdown(self) -> str:
        rows = self._cells()
        table = [list(rows[0]), ["---", *["--:"] * (len(rows[0]) - 1)]]
        table += [list((row | {"setting": _escaped(row["setting"])}).values()) for row in rows]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in table)
        return "\n\n".join([_escaped(self.caption), lines, *map(_escaped, self.notes)]) + "\n"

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
            cells = {"setting": printable(row["label"]), "seeds": str(row["seeds"])}
            for name, (title, form) in columns.items():
                if name == "steps_to_target" and name in row:
                    cells["reached"] = f"{row['reached']}/{row['seeds']}"
                if any(other.get(name) is not None for other in self.rows):
                    cells[title] = _estimate(row[name], row[INTERVALS[name]], form)
            table.append(cells)
        return table


def _fitted(rows: list[dict[str, str]], width: int) -> str:
    """The rows as a text table. If that is too wide, each label gets a line of its own."""
    lines = _aligned(rows)
    if max(map(cell_len, lines)) > width:
        head, rule, *body = _aligned([dict(list(row.items())[1:]) for row in rows])
        pairs = zip((row["setting"] for row in rows), body, strict=True)
        lines = [head, rule, *itertools.chain(*pairs)]
    return "\n".join(lines)


def _aligned(rows: list[dict[str, str]]) -> list[str]:
    table = rich_table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for name in rows[0]:
        table.add_column(name, justify="left" if name == "setting" else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(cell.replace("\n", " ")) for cell in row.values()))
    Console(file=(file := io.StringIO()), width=_UNLIMITED_WIDTH, color_system=None).print(table)
    return list(map(str.rstrip, file.getvalue().splitlines()))


def _estimate(value: float | None, interval: Any, form: Callable[[float], str]) -> str:
    ends = ["never" if end is None else form(end) for end in interval or ()]
    return "-" if value is None else form(value) + f" [{', '.join(ends)}]" * bool(ends)


def _escaped(words: str) -> str:
    """Escape Markdown's special characters. An underscore within a word is not one."""
    return re.sub(r"([\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(words))
