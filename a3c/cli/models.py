"""a3c models"""

import sys
from operator import itemgetter
from pathlib import Path

from a3c.cli.parser import Parser
from a3c.config.settings import FileSettings
from a3c.errors import BadInput, printable
from a3c.reporting import text


def run(arguments: list[str], program: str | None) -> None:
    parser = Parser(program, "List shipped and local models with their scores.")
    parser.add_argument(
        "-lmd",
        "--load-model-dir",
        type=Path,
        default=FileSettings().save_model_dir,
        metavar="DIR",
        help="(default: %(default)s)",
    )
    folder = parser.read(arguments).load_model_dir

    from a3c.compat.weights import PATTERN
    from a3c.models.library import models_in, shipped_folders

    table = [["env", "algo", "score", "games", "steps", "model"]]
    shipped = [found for place in shipped_folders(folder) for found in models_in(place, "*.pt")]
    for path, model in [*models_in(folder, "*/best.pt"), *sorted(shipped, key=itemgetter(0))]:
        if isinstance(model, BadInput):
            print(f"Warning: {printable(model)}", file=sys.stderr)
            continue
        settings, score = model.settings, model.score or {}
        success = f" ({score['success_rate']:.0%})" if "success_rate" in score else ""
        table.append(
            [
                printable(settings.environment.env),
                printable(settings.algo) + "+her" * bool(settings.flat["her"]),
                text.score(score.get("reward_mean")) + success,
                str(score.get("test_episodes", "-")),
                f"{model.progress.steps:,}",
                printable(path),
            ]
        )
    table += [[printable(x.stem), "a3c", "-", "-", "-", printable(x)] for x in folder.glob(PATTERN)]
    if len(table) == 1:
        print(f"There are no models in {printable(folder)} yet; train one.")
    else:
        _print_table(table)


def _print_table(table: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = zip(row, "<<>>><", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
