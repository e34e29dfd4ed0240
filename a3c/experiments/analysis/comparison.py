"""The table of a comparison, and its forms: the terminal, Markdown, CSV and pictures."""

import csv
import io
import itertools
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from a3c.errors import BadInput, printable
from a3c.reporting import text
from a3c.reporting.text import Row
from a3c.storage import ensure_writable, write_atomically

FORMATS = (".md", ".csv", ".png", ".svg", ".pdf")
# Each estimate in a row, with the key of its interval.
INTERVALS = {
    "iqm": "iqm_interval",
    "mean": "interval",
    "success_rate": "success_rate_interval",
    "steps_to_target": "steps_to_target_interval",
    "seconds_to_target": "seconds_to_target_interval",
    "chance_top_wins": "chance_top_wins_interval",
}
_COSTS = ("reached", "steps to target", "seconds to target")
_NARROWEST, _UNBOUNDED = 80, 10_000  # columns


class Curves(NamedTuple):
    """The test rewards of a setting's seeds."""

    steps: list[np.ndarray]
    rewards: list[np.ndarray]


class Comparison(list[Row]):
    """A row for each setting, best first. docs/experiments.md names the keys."""

    def __init__(
        self, rows: list[Row], env: str, caption: str, notes: list[str], curves: list[Curves]
    ) -> None:
        super().__init__(rows)
        self.env, self.caption, self.notes, self.curves = env, caption, notes, curves

    def __str__(self) -> str:
        """Scores, then the cost of the target: side by side they would not fit a terminal."""
        cells, width = self._cells(), max(Console().width, _NARROWEST)
        scores = [{k: x for k, x in row.items() if k not in _COSTS} for row in cells]
        costs = [{k: x for k, x in row.items() if k in ("setting", *_COSTS)} for row in cells]
        tables = [_plain_table(part, width) for part in (scores, costs) if len(part[0]) > 1]
        words = "\n".join(textwrap.fill(note, width) for note in self.notes)
        parts = [textwrap.fill(self.caption, width), *tables, words]
        return printable("\n\n".join(parts).rstrip())

    def markdown(self) -> str:
        rows = self._cells()
        table = [list(rows[0]), ["---", *["--:"] * (len(rows[0]) - 1)]]
        table += [list((row | {"setting": _escaped(row["setting"])}).values()) for row in rows]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in table)
        return "\n\n".join([_escaped(self.caption), lines, *map(_escaped, self.notes)]) + "\n"

    def csv(self) -> str:
        flat = []
        for row in self:
            # A spreadsheet would run a cell that starts like a formula.
            cells: Row = {"label": re.sub(r"^(?=[=+\-@])", "'", printable(row["label"]))}
            cells |= {key: row[key] for key in ("seeds", "reached", "clear") if key in row}
            for name in filter(row.__contains__, INTERVALS):
                low, high = row[INTERVALS[name]] or (None, None)
                cells |= {name: row[name], f"{name}_low": low, f"{name}_high": high}
            flat.append(cells)
        file = io.StringIO()
        writer = csv.DictWriter(file, list(flat[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(flat)
        return file.getvalue()

    def save(self, path: str | Path) -> None:
        """The table as .md or .csv, or the figure as .png, .svg or .pdf."""
        path = check_output(path)
        kind = path.suffix.lower()
        try:
            if kind in (".md", ".csv"):
                write_atomically(path, (self.markdown() if kind == ".md" else self.csv()).encode())
            else:
                from a3c.experiments.analysis import figure

                figure.save(self, path)
        except OSError as error:
            raise BadInput(
                f"cannot write {path} ({error.strerror}); choose another --out"
            ) from None

    def _cells(self) -> list[dict[str, str]]:
        scale = max(abs(row["mean"]) for row in self)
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
        for row in self:
            cells = {"setting": printable(row["label"]), "seeds": str(row["seeds"])}
            for name, (title, form) in columns.items():
                if name == "steps_to_target" and name in row:
                    cells["reached"] = f"{row['reached']}/{row['seeds']}"
                if any(other.get(name) is not None for other in self):
                    cells[title] = _estimate(row[name], row[INTERVALS[name]], form)
            table.append(cells)
        return table


def _plain_table(rows: list[dict[str, str]], width: int) -> str:
    """Where it would be too wide, each label gets a line of its own."""
    lines = _rendered(rows)
    if max(map(cell_len, lines)) > width:
        head, rule, *body = _rendered([dict(list(row.items())[1:]) for row in rows])
        pairs = zip((row["setting"] for row in rows), body, strict=True)
        lines = [head, rule, *itertools.chain(*pairs)]
    return "\n".join(lines)


def _rendered(rows: list[dict[str, str]]) -> list[str]:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in rows[0]:
        table.add_column(name, justify="left" if name == "setting" else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(cell.replace("\n", " ")) for cell in row.values()))
    file = io.StringIO()
    Console(file=file, width=_UNBOUNDED, color_system=None).print(table)
    return list(map(str.rstrip, file.getvalue().splitlines()))


def _estimate(value: float | None, interval: Any, form: Callable[[float], str]) -> str:
    if value is None:
        return "-"
    ends = ["never" if end is None else form(end) for end in interval or ()]
    return form(value) + f" [{', '.join(ends)}]" * bool(ends)


def _escaped(words: str) -> str:
    # Markdown leaves an underscore within a word alone.
    return re.sub(r"([\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(words))


def check_output(path: str | Path) -> Path:
    path = Path(path)
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise BadInput(f"--out takes a file name that ends in {', '.join(FORMATS)}, not {path}")
    ensure_writable(path.parent, "--out")
    return path
