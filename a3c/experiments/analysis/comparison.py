"""The result of `a3c.compare`, and the files that it can be saved as."""

import csv
import io
import re
from pathlib import Path

from a3c.experiments.analysis import figure
from a3c.experiments.analysis.table import INTERVALS, Table
from a3c.experiments.arguments import IMAGE_FORMATS, output_file, writing
from a3c.reporting.text import Row, one_line
from a3c.storage import write_atomically

FORMATS = (".md", ".csv", *IMAGE_FORMATS)


class Comparison(list[Row]):
    """A row for each setting, best first, one env after another. See docs/experiments.md."""

    def __init__(self, tables: list[Table]) -> None:
        super().__init__(row for table in tables for row in table.rows)
        self.tables = tables
        self.notes = [note for table in tables for note in table.notes]
        if len(tables) > 1:
            self.notes.insert(0, "These are different envs, so each is ranked by itself.")

    def __repr__(self) -> str:
        return "\n\n\n".join(map(str, self.tables))

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables)

    def markdown(self) -> str:
        return "\n".join(table.markdown() for table in self.tables)

    def csv(self) -> str:
        """The rows as CSV, with each interval as the columns NAME_low and NAME_high."""
        flat = []
        for row in self:
            cells: Row = {"label": _as_text(row["label"])}
            cells |= {key: row[key] for key in ("seeds", "reached", "clear") if key in row}
            for name in filter(row.__contains__, INTERVALS):
                low, high = row[INTERVALS[name]] or (None, None)
                cells |= {name: row[name], f"{name}_low": low, f"{name}_high": high}
            cells |= {"env": _as_text(row["env"]), "names": _as_text("; ".join(row["names"]))}
            flat.append(cells | {"task": row["task"], "rank": row["rank"]})
        titles = list(dict.fromkeys(title for cells in flat for title in cells))
        writer = csv.DictWriter(file := io.StringIO(), titles, lineterminator="\n")
        writer.writeheader()
        writer.writerows(flat)
        return file.getvalue()

    def save(self, path: str | Path) -> None:
        """Write the table as .md or .csv, or the figure as .png, .svg or .pdf."""
        path = output_file(path, FORMATS)
        if (kind := path.suffix.lower()) in IMAGE_FORMATS:
            return figure.save(self.tables, path)
        with writing(path):
            write_atomically(path, (self.markdown() if kind == ".md" else self.csv()).encode())


def _as_text(cell: str) -> str:
    """Quote a cell that starts like a formula, which a spreadsheet would evaluate."""
    return re.sub(r"^(?=\s*[=+\-@])", "'", one_line(cell))
