"""Loading and scoring a trained model, from Python or for `a3c eval`."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from a3c import references
from a3c.config import values
from a3c.config.settings import parse_settings
from a3c.envs.lookup import find_env
from a3c.envs.task import EnvFactory, choose_backend, inspect_env, inspect_game
from a3c.errors import BadInput
from a3c.experience.games import Scores
from a3c.policy.checkpoint import Checkpoint
from a3c.policy.library import open_model, same_env
from a3c.policy.player import Policy
from a3c.runtime import checks
from a3c.runtime.scoring import Match, play_match

DEFAULT_EPISODES = 30


def load(model: str | Path, *, encoder: Any = None, env_config: str | None = None) -> Policy:
    """A policy that needs no environment. Pass `encoder` if the model's own cannot be imported."""
    return Policy(open_model(Path(model), env_config=env_config), encoder)


def evaluate(
    model: str | Path,
    num_episodes: int = DEFAULT_EPISODES,
    *,
    workers: int | None = None,
    on_game: Callable[[], None] = lambda: None,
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
    games = play_match(match, num_episodes, workers, on_game)
    return Scores.of(games, match.envs.task.game is not None)


def prepare_match(
    model: str | Path,
    *,
    env: Any = None,
    env_kwargs: dict[str, Any] | str | None = None,
    env_config: str | None = None,
    encoder: Any = None,
    seed: int = 1,
    greedy: bool | None = None,
    backend: str | None = None,
    max_episode_length: int | None = None,
    skip_rate: int | None = None,
    gpu_id: int = -1,
) -> Match:
    """What is left at None stays as it was in training."""
    changes = {
        "env": env,
        "env_kwargs": env_kwargs,
        "encoder": encoder,
        "seed": seed,
        "eval_greedy": greedy,
        "backend": backend,
        "max_episode_length": max_episode_length,
        "skip_rate": skip_rate,
        "gpu_ids": gpu_id,
    }
    given = parse_settings({name: value for name, value in changes.items() if value is not None})
    checkpoint = open_model(Path(model), env if isinstance(env, str) else None, env_config)
    own_env, own_kwargs = checkpoint.settings.env, checkpoint.settings.env_kwargs
    if isinstance(env, str) and ":" not in env and same_env(env, own_env):
        del given["env"]  # the model also knows which module registers it
    elif isinstance(env, str) and not same_env(env, own_env):
        own_kwargs = {}
    given["env_kwargs"] = own_kwargs | given.get("env_kwargs", {})
    if encoder is None:
        given["encoder"] = checkpoint.find_encoder()
    elif isinstance(encoder, str):
        given["encoder"] = references.find(encoder, "encoder")
    settings = dataclasses.replace(checkpoint.settings, **given)
    checks.check_gpus(settings.gpus)
    checkpoint = dataclasses.replace(checkpoint, settings=settings, optimizer=None)
    checkpoint.network()  # refuses weights that do not fit before any process starts
    return Match(checkpoint, _env_factory(checkpoint, given))


def _env_factory(checkpoint: Checkpoint, given: dict[str, Any]) -> EnvFactory:
    settings = checkpoint.settings
    source = find_env(settings.env, settings.env_kwargs, from_model="env" not in given)
    task = inspect_game(source.atari, settings) if source.atari else inspect_env(source)
    if not task.fits(checkpoint.task):
        raise BadInput(
            f"{checkpoint.origin} was trained on other observations or actions than those of "
            f"{source.id}; drop --env and --env-kwargs to play its own env"
        )
    # Unless asked, score on the env's original implementation, whatever it was trained on.
    backend = given.get("backend", "ale" if task.game else "gymnasium")
    return EnvFactory(
        source, task, choose_backend(backend, source, task), settings.max_episode_length
    )
