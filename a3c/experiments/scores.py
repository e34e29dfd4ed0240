"""A run's final score: best.pt on games that had no part in choosing it."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

from a3c.evaluation import DEFAULT_EPISODES, prepare_match
from a3c.experience.episodes import Scores
from a3c.reporting.run_folder import RunFolder
from a3c.reporting.text import Row
from a3c.runtime.scoring import play_match

SCORE_FILE = "score.json"


def best_model(logs: Path) -> Path:
    """Found from the log folder, since the run may have been started in another place."""
    config = RunFolder(logs).read_config()
    was = Path(str(config.get("log_dir")), str(config.get("run_name")))
    models = Path(str(config.get("save_model_dir")), was.name)
    if models.is_absolute() or was.is_absolute():
        return models / "best.pt"
    return Path(os.path.normpath(logs.absolute() / os.path.relpath(models, was)), "best.pt")


def kept_score(folder: RunFolder) -> Row:
    """Empty if it is missing or damaged, so that it is played again."""
    kept = folder.read_json(SCORE_FILE)
    figures = [kept.get("reward_mean"), kept.get("success_rate", 0), kept.get("test_episodes", 0)]
    figures.append(kept.get("solved_score") or 0)
    return kept if all(isinstance(x, int | float) and math.isfinite(x) for x in figures) else {}


def final_score(
    logs: Path, episodes: int | None = None, workers: int | None = None, **code: Any
) -> Row | None:
    """Played once and kept. None if it was never played and the model is gone.

    `code` is the user's `env`, `encoder` or `algo`, where the model's name for it will not do.
    """
    folder, model = RunFolder(logs), best_model(logs)
    kept = kept_score(folder)
    if kept and episodes in (None, kept.get("test_episodes")):
        return kept
    if not model.is_file():
        return kept or None
    # Each seed has games of its own, so an interval over seeds covers their luck too.
    match = prepare_match(model, seed=folder.read_config().get("seed", 1), **code)
    games = play_match(match, episodes or DEFAULT_EPISODES, workers, lambda: None)
    score = Scores.of(games, match.envs.task.atari is not None).log_fields()
    score["solved_score"] = match.envs.source.solved_score
    with contextlib.suppress(OSError):  # another user's runs can be compared too
        folder.write_json(SCORE_FILE, score)
    return score
