"""Tables of text for the terminal, Markdown and notebooks. Users' text stays text in each."""

import html
import re
from collections.abc import Container, Sequence

from rich.cells import cell_len

from a3c.reporting.text import one_line

Cells = Sequence[dict[str, str]]  # each row's text, by the column's title
_MAX_RULE = 100  # characters


def _grid(rows: Cells) -> list[list[str]]:
    """The titles, then each row."""
    return [list(map(one_line, cells)) for cells in (rows[0], *(row.values() for row in rows))]


def text_lines(rows: Cells, left: Container[str]) -> list[str]:
    """The titles, a rule and a line for each row. Columns not named in `left` align right."""
    grid = _grid(rows)
    widths = [max(map(cell_len, column)) for column in zip(*grid, strict=True)]

    def padded(title: str, cell: str, width: int) -> str:
        space = " " * (width - cell_len(cell))
        return cell + space if title in left else space + cell

    head, *body = ("  ".join(map(padded, rows[0], cells, widths)).rstrip() for cells in grid)
    return [head, "  ".join("-" * width for width in widths)[:_MAX_RULE], *body]


def markdown_table(rows: Cells, left: Container[str]) -> str:
    head, *body = _grid(rows)
    body = [list(map(markdown_text, cells)) for cells in body]
    rule = ["---" if title in left else "--:" for title in rows[0]]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))


def markdown_text(words: str) -> str:
    """Escape Markdown's special characters. An underscore within a word is not one."""
    special = r"([\\`*<>|$~&#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_]))"
    return re.sub(special, r"\\\1", words)


def html_table(rows: Cells, caption: str, notes: Sequence[str]) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(one_line(text))}</{tag}>" for text in texts)

    head, *body = _grid(rows)
    lines = "".join(f"<tr>{x}</tr>" for x in (cells("th", head), *(cells("td", x) for x in body)))
    parts = cells("p", [caption] * bool(caption)), f"<table>{lines}</table>", cells("p", notes)
    # Jupyter would otherwise read text between two $ as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
