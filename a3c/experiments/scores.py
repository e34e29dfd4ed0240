"""A run's final score: the mean return of its best.pt on episodes that did not select it."""

import contextlib
import functools
import hashlib
import math
from pathlib import Path
from typing import Any

from a3c.config.opponents import PAST, RANDOM, SELF
from a3c.config.settings import EnvSettings
from a3c.envs.lookup import find_source
from a3c.errors import BadInput
from a3c.evaluation import DEFAULT_EPISODES, prepare_match
from a3c.models.checkpoint import load_checkpoint
from a3c.reporting.fingerprint import env_digest
from a3c.reporting.identity import same_run
from a3c.reporting.runs import Run
from a3c.reporting.text import Row
from a3c.runtime.scoring import play_match

SCORE_FILE = "score.json"


def own_model(run: Run) -> Path | None:
    """Find this run's best.pt, even if its folders were moved or renamed. None if it is gone."""
    for path in (folder / "best.pt" for folder in run.model_folders):
        if path.is_file() and _belongs_to(run, path):
            return path
    run_id = run.config.get("run_id")
    for parent in dict.fromkeys(folder.parent for folder in run.model_folders if run_id):
        for path in parent.glob("*/best.pt"):
            if _run_id(path.resolve(), path.stat().st_mtime_ns) == run_id:
                return path
    return None


def _belongs_to(run: Run, path: Path) -> bool:
    with contextlib.suppress(BadInput):  # a damaged model counts as gone
        model, best = load_checkpoint(path), run.summary.get("best_reward")
        if model.score and best is not None and not run.config.get("run_id"):
            # Without ids, two runs of one name and seed differ only in their results.
            return same_run(run.config, model) and model.score.get("reward_mean") == best
        return same_run(run.config, model)
    return False


@functools.lru_cache(maxsize=4096)
def _run_id(path: Path, modified: int) -> str | None:
    with contextlib.suppress(BadInput):
        return load_checkpoint(path).run_id
    return None


def stored_score(run: Run) -> Row:
    """The content of score.json. Empty if it is missing, damaged or possibly another run's."""
    stored = run.folder.read_json(SCORE_FILE)
    figures = [stored.get(name) or 0 for name in ("success_rate", "test_episodes", "solved_score")]
    figures.append(stored.get("reward_mean"))
    if not all(isinstance(x, int | float) and math.isfinite(x) for x in figures):
        return {}
    if "model_hash" not in stored:  # it was paired by name, which fails for a renamed run
        return stored if run.config.get("run_name") in (None, run.name) else {}
    return stored if stored.get("run_id") == run.config.get("run_id") else {}


def final_score(
    run: Run, episodes: int | None = None, workers: int | None = None, **code: Any
) -> Row | None:
    """Play the final score, or read it from score.json if the same model played it before.

    Args:
        episodes: None takes a stored score of any size, and otherwise plays 30 episodes.
        workers: as in `evaluate`.
        code: the user's `env`, `encoder` or `algo`, where the model cannot import it.

    Returns:
        The fields of a test row and `solved_score`. None if there is no score and no model.
    """
    stored = stored_score(run)
    if (model := own_model(run)) is None:
        return stored or None
    identity = {
        "run_id": run.config.get("run_id"),
        "model_hash": hashlib.sha256(model.read_bytes()).hexdigest()[:16],
    }
    if identity.items() <= stored.items() and episodes in (None, stored.get("test_episodes")):
        return stored
    if code.get("env") is None:
        check_env_code(run)
    # Each seed plays its own episodes, so an interval over seeds includes evaluation noise.
    match = prepare_match(model, seed=run.config["seed"], opponent=tested_against(run), **code)
    count = episodes or stored.get("test_episodes") or DEFAULT_EPISODES
    score = match.scores(play_match(match, count, workers, lambda: None)).log_fields()
    score |= {"solved_score": match.envs.source.solved_score} | identity
    with contextlib.suppress(OSError):  # the folder may be another user's
        run.folder.write_json(SCORE_FILE, score)
    return score


def tested_against(run: Run) -> str | None:
    """The opponent in the run's final score, if its env was competitive.

    That is its --eval-opponent. Since `past` and `self` differ from run to run, random moves take
    their place.
    """
    if not any("wins" in x for x in run.rows["test"]):
        return None
    opponent = run.config.get("eval_opponent")
    return RANDOM if opponent in (None, PAST, SELF) else opponent


def check_env_code(run: Run) -> None:
    """Raise `BadInput` if the run's env is a script's own code, and that code has since changed.

    A lambda in a loop, for example, sees only the loop variable's last value.
    """
    if digest := run.config.get("env_digest"):
        names = [run.config["env"], *(text.split(" ")[0] for text in run.config["wrapper"])]
        if not any(x.startswith("__main__:") or "<" in x for x in names):
            return
        settings = EnvSettings(env=run.config["env"], wrapper=run.config["wrapper"])
        if env_digest(find_source(settings, given=())) != digest:
            raise BadInput(
                f"the env of {run.path}, or a value that it uses, has changed since that run; "
                "pass the env that it was trained on as --env"
            )
