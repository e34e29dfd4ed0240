"""a3c models: list the local and the shipped models."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from a3c.cli.parser import Parser
from a3c.config.options import flag
from a3c.config.settings import FileSettings
from a3c.errors import BadInput, printable
from a3c.reporting import text

if TYPE_CHECKING:  # importing torch would slow down --help
    from a3c.models.checkpoint import Checkpoint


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

    from a3c.compat.weights import PATTERN
    from a3c.models.library import models_in, shipped_folders

    own = list(_ranked_rows(_readable(models_in(folder, "*/best.pt"))))
    shipped = (found for place in shipped_folders(folder) for found in models_in(place, "*.pt"))
    table = own + [_row(path, model) for path, model in sorted(_readable(shipped).items())]
    table += [[printable(x.stem), "a3c", *"----", printable(x)] for x in folder.glob(PATTERN)]
    if not table:
        print(f"There are no models in {printable(folder)} yet; train one.")
        return
    table.insert(0, ["env", "algo", "score", "95% interval", "episodes", "steps", "model"])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = zip(row, "<<>>>><", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
    if any(row[2].endswith("*") for row in own):
        print("* From the episodes that chose the model, so optimistic; 'a3c eval' plays new ones.")


def _readable(found: Iterator[tuple[Path, "Checkpoint | BadInput"]]) -> dict[Path, "Checkpoint"]:
    models = {}
    for path, model in found:
        if isinstance(model, BadInput):
            print(f"Warning: {printable(model)}", file=sys.stderr)
        else:
            models[path] = model
    return models


def _ranked_rows(models: dict[Path, "Checkpoint"]) -> Iterator[list[str]]:
    """Rank by the final score within each task. Tasks of one env are named by how they differ."""
    from a3c.runtime.monitoring.saver import TASK_SETTINGS

    settings = {path: model.settings.to_plain() for path, model in models.items()}
    tasks: dict[str, list[Path]] = {}
    for path, own in settings.items():
        others = [x for x in settings.values() if x["env"] == own["env"]]
        names = [k for k in sorted(TASK_SETTINGS) if any(x.get(k) != own.get(k) for x in others)]
        task = " ".join([own["env"], *(f"{flag(name)} {own.get(name)}" for name in names)])
        tasks.setdefault(task, []).append(path)

    def rank(path: Path) -> tuple[bool, float]:
        score = models[path].score or {}
        return "final_reward" not in score, -score.get("final_reward", 0)

    for task, paths in tasks.items():
        for path in sorted(paths, key=rank):
            yield [text.one_line(task), *_row(path, models[path], is_own=True)[1:]]


def _row(path: Path, model: "Checkpoint", is_own: bool = False) -> list[str]:
    settings, score = model.settings, model.score or {}
    is_final = "final_reward" in score
    mean = text.score(score.get("final_reward" if is_final else "reward_mean"))
    if (success := score.get("final_success_rate" if is_final else "success_rate")) is not None:
        mean += f" ({success:.0%})"
    return [
        printable(settings.environment.env),
        printable(settings.algo) + "+her" * bool(settings.flat["her"]),
        mean + "*" * bool(is_own and score and not is_final),
        " to ".join(map(text.score, score.get("final_reward_interval", [None]))),
        str(score.get("final_episodes" if is_final else "test_episodes", "-")),
        f"{model.progress.steps:,}",
        printable(path),
    ]
