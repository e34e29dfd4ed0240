"""A run's final score: the mean return of best.pt on episodes that did not select it."""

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
    """The run's best.pt, found from its log folder, since both folders may have been moved."""
    config = RunFolder(logs).read_config()
    was = Path(str(config.get("log_dir")), str(config.get("run_name")))
    models = Path(str(config.get("save_model_dir")), was.name)
    if models.is_absolute() or was.is_absolute():
        return models / "best.pt"
    return Path(os.path.normpath(logs.absolute() / os.path.relpath(models, was)), "best.pt")


def kept_score(folder: RunFolder) -> Row:
    """The content of score.json. Empty if it is missing or damaged, so that it is played again."""
    kept = folder.read_json(SCORE_FILE)
    figures = [kept.get("reward_mean"), kept.get("success_rate", 0), kept.get("test_episodes", 0)]
    figures.append(kept.get("solved_score") or 0)
    return kept if all(isinstance(x, int | float) and math.isfinite(x) for x in figures) else {}


def final_score(
    logs: Path, episodes: int | None = None, workers: int | None = None, **code: Any
) -> Row | None:
    """Play the final score, or read it from score.json if it was played before.

    Args:
        logs: the run's log folder.
        episodes: None takes a stored score of any size, and otherwise plays 30 episodes.
        workers: as in `evaluate`.
        code: the user's `env`, `encoder` or `algo`, where the model cannot import it.

    Returns:
        The fields of a test row and `solved_score`. None if there is no score and no model.
    """
    folder, model = RunFolder(logs), best_model(logs)
    kept = kept_score(folder)
    if kept and episodes in (None, kept.get("test_episodes")):
        return kept
    if not model.is_file():
        return kept or None
    # Each seed plays its own episodes, so an interval over seeds includes evaluation noise.
    match = prepare_match(model, seed=folder.read_config().get("seed", 1), **code)
    played = play_match(match, episodes or DEFAULT_EPISODES, workers, lambda: None)
    score = Scores.of(played, match.envs.task.atari is not None).log_fields()
    score["solved_score"] = match.envs.source.solved_score
    with contextlib.suppress(OSError):  # the folder may be another user's
        folder.write_json(SCORE_FILE, score)
    return score
