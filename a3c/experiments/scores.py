"""A run's final score: best.pt on games that had no part in choosing it."""

import contextlib
import os
from pathlib import Path
from typing import Any

from a3c.evaluation import DEFAULT_EPISODES, prepare_match
from a3c.experience.games import Scores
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


def final_score(
    logs: Path, episodes: int | None = None, workers: int | None = None, **code: Any
) -> Row | None:
    """Played once and kept. None if it was never played and the model is gone.

    `code` is the user's `env`, `encoder` or `algo`, where the model's name for it will not do.
    """
    folder, model = RunFolder(logs), best_model(logs)
    kept = folder.read_json(SCORE_FILE)
    if "reward_mean" in kept and episodes in (None, kept.get("test_episodes")):
        return kept
    if not model.is_file():
        return kept if "reward_mean" in kept else None
    # Each seed has games of its own, so an interval over seeds covers their luck too.
    match = prepare_match(model, seed=folder.read_config().get("seed", 1), **code)
    games = play_match(match, episodes or DEFAULT_EPISODES, workers, lambda: None)
    score = Scores.of(games, match.envs.task.game is not None).log_fields()
    score["solved_score"] = match.envs.source.solved_score
    with contextlib.suppress(OSError):  # another user's runs can be compared too
        folder.write_json(SCORE_FILE, score)
    return score
