"""a3c models"""

import sys
from pathlib import Path

from a3c.cli.parser import Parser
from a3c.config.settings import Settings
from a3c.errors import BadInput, printable
from a3c.reporting import text


def run(arguments: list[str], program: str | None) -> None:
    parser = Parser(program, "List shipped and local models with their scores.")
    parser.add_argument(
        "-lmd",
        "--load-model-dir",
        type=Path,
        default=Settings().save_model_dir,
        metavar="DIR",
        help="(default: %(default)s)",
    )
    folder = parser.read(arguments).load_model_dir

    from a3c.policy.library import SHIPPED, models_in

    table = [["env", "algo", "score", "games", "steps", "model"]]
    for path, model in [*models_in(folder, "*/best.pt"), *models_in(SHIPPED, "*.pt")]:
        if isinstance(model, BadInput):
            print(f"Warning: {printable(model)}", file=sys.stderr)
            continue
        settings, score = model.settings, model.score or {}
        success = f" ({score['success_rate']:.0%})" if "success_rate" in score else ""
        table.append(
            [
                printable(settings.env),
                settings.algo + "+her" * bool(settings.her),
                text.score(score.get("reward_mean")) + success,
                str(score.get("test_episodes", "-")),
                f"{model.progress.steps:,}",
                printable(path),
            ]
        )
    table += [[printable(x.stem), "a3c", "-", "-", "-", printable(x)] for x in folder.glob("*.dat")]
    if len(table) == 1:
        print(f"There are no models in {printable(folder)} yet; train one.")
        return
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = zip(row, "<<>>><", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
