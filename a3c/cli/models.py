"""a3c models: list the local and the shipped models."""

from pathlib import Path
from typing import Any

from a3c.cli.parser import Parser
from a3c.config.settings import FileSettings
from a3c.errors import printable
from a3c.reporting import text


def run(arguments: list[str], program: str | None) -> None:
    parser = Parser(program, "List your models, best first, and the shipped ones.")
    parser.add_argument(
        "-lmd",
        "--load-model-dir",
        type=Path,
        default=FileSettings().save_model_dir,
        metavar="DIR",
        help="(default: %(default)s)",
    )
    folder = parser.read(arguments).load_model_dir

    from a3c.model_list import list_models

    if not (rows := list_models(folder)):
        print(f"There are no models in {printable(folder)} yet; train one.")
        return
    table = [["env", "algo", "score", "95% interval", "episodes", "steps", "model"]]
    table += map(_cells, rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = zip(row, "<<>>>><", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
    if any(row["optimistic"] for row in rows):
        print("* From the episodes that chose the model, so optimistic; 'a3c eval' plays new ones.")


def _cells(row: dict[str, Any]) -> list[str]:
    success = "" if row["success_rate"] is None else f" ({row['success_rate']:.0%})"
    return [
        text.one_line(row["env"]),
        printable(row["algo"]),
        text.score(row["score"]) + success + "*" * row["optimistic"],
        " to ".join(map(text.score, row["interval"] or [None])),
        str(row["episodes"] or "-"),
        "-" if row["steps"] is None else f"{row['steps']:,}",
        printable(row["model"]),
    ]
