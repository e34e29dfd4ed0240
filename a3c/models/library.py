"""Finding and opening model files: a run's, a shipped one, or rl_a3c_pytorch's."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from a3c.algorithms.lookup import build_network, find_algorithm
from a3c.algorithms.presets import merged, preset_tables
from a3c.compat import weights as rl_a3c
from a3c.compat.settings import dependent_presets
from a3c.config.learning import AlgorithmSettings
from a3c.config.settings import FileSettings, Settings
from a3c.envs.atari.game import atari_keywords, make_game
from a3c.envs.inspection import inspect_game
from a3c.envs.lookup import find_env
from a3c.errors import BadInput, printable
from a3c.models.checkpoint import Checkpoint, load_checkpoint, parse_checkpoint, read_tensors
from a3c.policy.normalizer import Tensors

_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = _PACKAGE / "pretrained"  # setup.py copies a checkout's models to here
SHIPPED = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "trained_models/pretrained"


def open_model(path: Path, env: str | None = None, env_config: str | None = None) -> Checkpoint:
    """Read a model file, or the best.pt of a run that is given by its name or model folder.

    `env` and `env_config` apply only to rl_a3c_pytorch's .dat files, which hold only weights.
    """
    named = Path(FileSettings().save_model_dir, path)
    if not path.exists() and named.is_dir():
        path = named
    if path.is_dir():
        path = path / "best.pt"
    content = read_tensors(path)
    if rl_a3c.is_state_dict(content):
        return _from_rl_a3c(content, path, env or path.stem, env_config)
    return parse_checkpoint(content, path)


def _from_rl_a3c(weights: Tensors, path: Path, env: str, env_config: str | None) -> Checkpoint:
    """Make a checkpoint from bare weights, with the settings that their shapes imply."""
    game, implied = rl_a3c.find_game(path, env), rl_a3c.implied_settings(weights, env, env_config)
    algorithm = find_algorithm(AlgorithmSettings().algo)
    tuned = preset_tables(algorithm, ["image", "atari"], game.name, implied["model"])
    tuned |= dependent_presets(merged(tuned) | implied, game)
    settings = Settings(**merged(tuned) | implied)
    task = inspect_game(game, settings, colour=True)
    complete = dict(build_network(task, settings).named_buffers()) | rl_a3c.rename(weights)
    if not all(x.isfinite().all() for x in complete.values()):
        raise BadInput(f"{path} holds NaN or infinite weights; use an earlier save")
    return Checkpoint(settings, task, complete, origin=str(path))


def readable_models(folder: Path, pattern: str) -> Iterator[tuple[Path, Checkpoint]]:
    """Yield each matching file with its model, newest first. Warns of those it cannot read."""
    for path in sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime, reverse=True):
        try:
            yield path, load_checkpoint(path)
        except BadInput as error:
            print(f"Warning: {printable(error)}", file=sys.stderr)


def same_env(first: str, second: str) -> bool:
    """Whether two ids name one env. `Id-v0` matches `module:Id-v0`, and `a/b_v0` `a/b-v0`."""
    first, second = (re.sub(r"(/\w+)_(v\d+)$", r"\1-\2", x) for x in (first, second))
    return first == second or first == second.partition(":")[2] or second == first.partition(":")[2]


def newest_model(folder: Path, pattern: str, env: str | None, min_steps: int = 0) -> Path | None:
    """Return the newest readable model of `env`, or of any env if that is None."""
    for path, model in readable_models(folder, pattern):
        if model.progress.steps >= min_steps and (
            not env or same_env(model.settings.environment.env, env)
        ):
            return path
    return None


def find_model(folder: Path, filename: str, env: str) -> Path:
    """Find the model that `--env` alone stands for.

    Returns:
        The newest of the runs' `filename` files and `<env>.dat` in `folder`. If there is none,
        the shipped model.
    """
    pattern = filename if (folder / filename).is_file() else f"*/{filename}"
    # A run that failed at its first step has saved nothing but random weights.
    found = newest_model(folder, pattern, env, min_steps=1), rl_a3c.file_of(env, folder)
    own = [path for path in found if path and path.is_file()]
    path = max(own, key=lambda path: path.stat().st_mtime, default=None)
    for shipped in shipped_folders(folder):
        path = path or _shipped_model(shipped, env)
    if path is None:
        find_env(env, {})  # a misspelt id is the likelier cause
        raise BadInput(
            f"there is no readable model for {env} in {folder}; train one, "
            "or name another folder with --load-model-dir. "
            "'a3c models' lists the shipped ones and their ids."
        )
    return path


def _shipped_model(folder: Path, env: str) -> Path | None:
    """Return the shipped model of this id, or of another id of its game that is no easier.

    A model that was trained without sticky actions, or at another frame skip, plays far worse
    with them, so it is refused.
    """
    keywords, of_game = atari_keywords(env) or {}, None
    for path, model in readable_models(folder, "*.pt"):
        if same_env(model.settings.environment.env, env):
            return path
        if model.task.atari and model.task.atari.rom == keywords.get("game"):
            of_game = of_game or (path, model.task.atari, model.settings)
    if of_game is None:
        return None
    path, trained, settings = of_game
    asked = make_game(keywords, trained.skip[0], settings.atari)
    if asked.skip != trained.skip or asked.sticky > trained.sticky:
        raise BadInput(
            f"there is no model for {env} ({asked}). The shipped one of that game was trained with "
            f"{trained}; use --env {settings.environment.env}, or train your own"
        )
    return path


def other_rules_note(path: Path, env: str) -> str:
    """Return a further line to print if the model was trained on another id of the game."""
    own = load_checkpoint(path).settings.environment.env if path.suffix == ".pt" else env
    note = f"\nIt was trained on {printable(own)}, another id of this game."
    return "" if same_env(own, env) else note


def shipped_folders(folder: Path) -> list[Path]:
    """Return where shipped models are: `pretrained` in the user's folder, and in the package."""
    found = (path.resolve() for path in (folder / SHIPPED.name, SHIPPED) if path.is_dir())
    return list(dict.fromkeys(found))
