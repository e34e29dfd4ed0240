"""Loading and scoring a trained model, from Python or for `a3c eval`."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from a3c.config import values
from a3c.config.parsing import parse_settings
from a3c.envs.backends import BACKENDS, choose_backend, original_backend
from a3c.envs.factory import EnvFactory
from a3c.envs.inspection import inspect_env, inspect_game
from a3c.envs.lookup import find_source
from a3c.errors import BadInput
from a3c.experience.demonstration_files import check_destination
from a3c.experience.episodes import Scores
from a3c.models.checkpoint import Checkpoint
from a3c.models.library import open_model, same_env
from a3c.models.player import Policy
from a3c.planning.resources import check_gpus
from a3c.runtime.scoring import Match, play_match

DEFAULT_EPISODES = 30


def load(
    model: str | Path, *, encoder: Any = None, algo: Any = None, env_config: str | None = None
) -> Policy:
    """A policy that needs no environment. Pass `encoder` or `algo` if yours cannot be imported."""
    return Policy(open_model(Path(model), env_config=env_config), encoder, algo)


def evaluate(
    model: str | Path,
    num_episodes: int = DEFAULT_EPISODES,
    *,
    workers: int | None = None,
    on_episode: Callable[[], None] = lambda: None,
    **options: Any,
) -> Scores:
    """Play whole games. A seed gives the same returns for any number of `workers`.

    The other keywords are those of `prepare_match`.
    """
    try:
        num_episodes = values.count(1, 10**7)(num_episodes)
    except ValueError as error:
        raise BadInput(f"num_episodes is {num_episodes!r}: {error}") from None
    workers = parse_settings({"workers": workers})["workers"]
    match = prepare_match(model, **options)
    games = play_match(match, num_episodes, workers, on_episode)
    return match.scores(games)


def prepare_match(
    model: str | Path,
    *,
    env: Any = None,
    env_kwargs: dict[str, Any] | str | None = None,
    wrapper: Any = None,
    env_threads: int | str | None = None,
    env_config: str | None = None,
    encoder: Any = None,
    algo: Any = None,
    seed: int = 1,
    greedy: bool | None = None,
    backend: str | None = None,
    max_episode_length: int | None = None,
    skip_rate: int | None = None,
    gpu_id: int = -1,
    paper_rules: bool = False,
    record: str | Path | None = None,
) -> Match:
    """What is left at None stays as it was in training."""
    changes = {
        "env": env,
        "env_kwargs": env_kwargs,
        "wrapper": wrapper,
        "env_threads": env_threads,
        "encoder": encoder,
        "algo": algo,
        "seed": seed,
        "eval_greedy": greedy,
        "backend": backend,
        "max_episode_length": max_episode_length,
        "skip_rate": skip_rate,
        "gpu_ids": gpu_id,
    }
    given = parse_settings({name: value for name, value in changes.items() if value is not None})
    checkpoint = open_model(Path(model), env if isinstance(env, str) else None, env_config)
    own = checkpoint.settings.environment
    own_env, own_kwargs = own.env, own.env_kwargs
    if isinstance(env, str) and ":" not in env and same_env(env, own_env):
        del given["env"]  # the model also knows which module registers it
    elif isinstance(env, str) and not same_env(env, own_env):
        own_kwargs = {}
    given["env_kwargs"] = own_kwargs | given.get("env_kwargs", {})
    checkpoint = checkpoint.resolved(given.pop("algo", None), given.pop("encoder", None))
    settings = checkpoint.settings.replace(**given)
    check_gpus(settings.processes.gpus)
    checkpoint = dataclasses.replace(checkpoint, settings=settings, optimizer=None)
    checkpoint.network()  # refuses weights that do not fit before any process starts
    if destination := Path(record) if record else None:
        check_destination(destination)
    return Match(checkpoint, _env_factory(checkpoint, given), paper_rules, destination)


def _env_factory(checkpoint: Checkpoint, given: dict[str, Any]) -> EnvFactory:
    settings, frames = checkpoint.settings.environment, checkpoint.task.frames
    source = find_source(settings, given)
    if source.atari:
        task = inspect_game(source, checkpoint.settings, bool(frames and frames.colour))
    else:
        task = inspect_env(source, checkpoint.settings).read_as(checkpoint.task)
    if not task.fits(checkpoint.task):
        raise BadInput(
            f"{checkpoint.origin} was trained on other observations or actions than those of "
            f"{source.id}; drop --env and --env-kwargs to play its own env"
        )
    # Unless asked, score on the env's original implementation, whatever it was trained on.
    backend = choose_backend(given.get("backend", original_backend(source)), source)
    return EnvFactory.checked(source, task, BACKENDS[backend], settings)
