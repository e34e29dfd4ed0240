"""Listing the local and the shipped models, from Python or for `a3c models`."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c.compat.weights import PATTERN
from a3c.config.options import flag
from a3c.config.settings import FileSettings
from a3c.envs.curriculum import EnvCall, current_level
from a3c.models.checkpoint import Checkpoint
from a3c.models.library import readable_models, shipped_folders
from a3c.runtime.monitoring.saver import TASK_SETTINGS

Row = dict[str, Any]


def list_models(load_model_dir: str | Path | None = None) -> list[Row]:
    """List each run's best.pt, the best of each task first, and then the shipped models.

    Returns:
        A dict for each model, with `model` (its path), `env`, `algo`, `steps`, `score`, `interval`,
        `episodes` and `success_rate`. A figure that is unknown is None. `optimistic` is true if
        the score is from the episodes that chose the model. `env` also names the settings in which
        runs on one env differ, since their scores cannot be compared.
    """
    folder = Path(load_model_dir or FileSettings().save_model_dir).expanduser()
    rows = list(_ranked(dict(readable_models(folder, "*/best.pt"))))
    shipped = dict(x for place in shipped_folders(folder) for x in readable_models(place, "*.pt"))
    rows += [_row(path, shipped[path]) | {"optimistic": False} for path in sorted(shipped)]
    unknown = dict.fromkeys(("steps", "score", "interval", "episodes", "success_rate"))
    for path in folder.glob(PATTERN):  # rl_a3c_pytorch's files hold only weights
        rows.append(
            {"model": path, "env": path.stem, "algo": "a3c", **unknown, "optimistic": False}
        )
    return rows


def _ranked(models: dict[Path, Checkpoint]) -> Iterator[Row]:
    """Rank by the final score within each task. Tasks of one env are named by how they differ."""
    settings = {path: x.settings.to_plain() | {"level": _level(x)} for path, x in models.items()}
    tasks: dict[str, list[Row]] = {}
    for path, own in settings.items():
        others = [x for x in settings.values() if x["env"] == own["env"]]
        names = [k for k in sorted(TASK_SETTINGS) if any(x.get(k) != own.get(k) for x in others)]
        task = " ".join([own["env"], *(f"{flag(name)} {own.get(name)}" for name in names)])
        if any(x["level"] != own["level"] for x in others):
            task += f" curriculum {own['level']}"
        tasks.setdefault(task, []).append(_row(path, models[path]) | {"env": task})
    for rows in tasks.values():
        final = [row for row in rows if row["score"] is not None and not row["optimistic"]]
        yield from sorted(final, key=lambda row: -row["score"])
        yield from (row for row in rows if row not in final)


def _level(model: Checkpoint) -> str:
    """The latest call of each method in the model's curriculum, or "none"."""
    with contextlib.suppress(ValueError, TypeError):  # such calls are refused when it is played
        calls = [EnvCall(json.loads(text)[0], text, b"") for text in model.env_calls]
        return json.dumps(current_level(calls), sort_keys=True) if calls else "none"
    return "unreadable"


def _row(path: Path, model: Checkpoint) -> Row:
    settings, score = model.settings, model.score or {}
    is_final = "final_reward" in score
    return {
        "model": path,
        "env": settings.environment.env,
        "algo": settings.algo + "+her" * bool(settings.flat["her"]),
        "steps": model.progress.steps,
        "score": score.get("final_reward" if is_final else "reward_mean"),
        "interval": score.get("final_reward_interval"),
        "episodes": score.get("final_episodes" if is_final else "test_episodes"),
        "success_rate": score.get("final_success_rate" if is_final else "success_rate"),
        "optimistic": bool(score) and not is_final,
    }
