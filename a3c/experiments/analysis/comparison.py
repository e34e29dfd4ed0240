"""The result of `a3c.compare`, and the files that it can be saved as."""

import csv
import io
import re
from pathlib import Path

from a3c.errors import BadInput, printable
from a3c.experiments.analysis import figure
from a3c.experiments.analysis.table import INTERVALS, Table
from a3c.experiments.arguments import IMAGE_FORMATS, output_file
from a3c.reporting.text import Row
from a3c.storage import write_atomically

FORMATS = (".md", ".csv", *IMAGE_FORMATS)


class Comparison(list[Row]):
    """A row for each setting, best first. docs/experiments.md lists the keys."""

    def __init__(self, table: Table) -> None:
        super().__init__(table.rows)
        self.table, self.notes = table, table.notes

    def __str__(self) -> str:
        return str(self.table)

    def markdown(self) -> str:
        return self.table.markdown()

    def csv(self) -> str:
        """The rows as CSV, with each interval as the columns NAME_low and NAME_high."""
        flat = []
        for row in self:
            # A spreadsheet would evaluate a cell that starts like a formula.
            cells: Row = {"label": re.sub(r"^(?=[=+\-@])", "'", printable(row["label"]))}
            cells |= {key: row[key] for key in ("seeds", "reached", "clear") if key in row}
            for name in filter(row.__contains__, INTERVALS):
                low, high = row[INTERVALS[name]] or (None, None)
                cells |= {name: row[name], f"{name}_low": low, f"{name}_high": high}
            flat.append(cells)
        writer = csv.DictWriter(file := io.StringIO(), list(flat[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(flat)
        return file.getvalue()

    def save(self, path: str | Path) -> None:
        """Write the table as .md or .csv, or the figure as .png, .svg or .pdf."""
        path = output_file(path, FORMATS)
        try:
            if (kind := path.suffix.lower()) in IMAGE_FORMATS:
                figure.save(self.table, path)
            else:
                write_atomically(path, (self.markdown() if kind == ".md" else self.csv()).encode())
        except OSError as error:
            reason = error.strerror
            raise BadInput(f"cannot write {path} ({reason}); choose another --out") from None
