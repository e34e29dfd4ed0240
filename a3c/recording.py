"""Recording a function, such as a heuristic, as demonstrations."""

import contextlib
import inspect
import itertools
import reprlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from a3c.config.parsing import parse_settings
from a3c.config.settings import UNCHANGED_FRAMES, Settings
from a3c.envs.backends import BACKENDS
from a3c.envs.backends.single import checked_step
from a3c.envs.batch import Episode
from a3c.envs.factory import EnvFactory, draw_seeds
from a3c.envs.inspection import first_observation, inspect_env
from a3c.envs.lookup import Env, find_source
from a3c.envs.metrics import read_metrics, read_success
from a3c.envs.spaces.actions import ActionCodec, Part
from a3c.errors import BadInput
from a3c.evaluation import episode_count
from a3c.experience import demonstration_files as files
from a3c.experience.demonstrations import is_choice
from a3c.experience.episodes import Scores

_RECORDING_STREAM = 4


def record(
    policy: Callable[..., Any],
    env: Any,
    path: str | Path,
    num_episodes: int = 30,
    *,
    seed: int = 1,
    env_kwargs: dict[str, Any] | None = None,
    wrapper: Any = None,
    skip_rate: int | None = None,
    max_episode_length: int | None = None,
) -> Scores:
    """Play episodes with a function, save them for `demonstrations=`, and return their scores.

    Args:
        policy: maps an observation to an action. If it has further parameters named `mask`,
            `info` or `env`, it gets those too.
        env: an id, a factory or an instance. The other keywords are as in `a3c.train`.
        path: the .npz archive to write.
    """
    if not callable(policy):
        raise BadInput("record() takes a function; for a model, use evaluate(model, record=path)")
    asked = {
        "env": (lambda: _Borrowed(env)) if isinstance(env, gymnasium.Env) else env,
        **{"env_kwargs": env_kwargs, "wrapper": wrapper, "skip_rate": skip_rate, "seed": seed},
        "max_episode_length": max_episode_length,
    }
    given = parse_settings({name: value for name, value in asked.items() if value is not None})
    settings = Settings(**UNCHANGED_FRAMES | given)
    source = find_source(settings.environment)
    task = None if source.atari else inspect_env(source, settings)
    if task is None or task.vector_size:
        raise BadInput(
            "record() plays one ordinary env; on Atari or a vector env, record a model with "
            "'a3c eval --record'"
        )
    destination = files.check_destination(path)
    envs = EnvFactory(source, task, BACKENDS["gymnasium"], settings.environment.max_episode_length)
    seeds = draw_seeds(episode_count(num_episodes), settings.processes.seed, _RECORDING_STREAM)
    with contextlib.closing(envs.make_env()) as opened:
        episodes = [_play(_with_options(policy), opened, envs, seed) for seed in seeds]
    files.write_episodes(destination, episodes)
    return Scores.of(episodes, atari=False)


class _Borrowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        """Leave the caller's env open."""


def _with_options(policy: Callable[..., Any]) -> Callable[..., Any]:
    """Return the policy as a function that ignores the keywords it has no parameters for."""
    wanted: list[str] = []
    with contextlib.suppress(ValueError):  # a builtin has no signature
        wanted = list(inspect.signature(policy).parameters)[1:]
    return lambda seen, **offers: policy(seen, **{k: offers[k] for k in wanted if k in offers})


def _play(policy: Callable[..., Any], env: Env, envs: EnvFactory, seed: int) -> Episode:
    task, steps, score = envs.task, [], 0.0
    observation, info = first_observation(env, seed)
    for length in itertools.count(1):
        step = dict(_part("obs", observation, leaf.path) for leaf in task.observations.leaves)
        if task.masks:
            step[files.MASKS] = np.array(task.masks.read(env, observation, info))
        action = policy(observation, mask=step.get(files.MASKS), info=info, env=env.unwrapped)
        taken = dict(_action_part(action, part, task.actions) for part in task.actions.parts)
        step |= taken
        action = task.actions.nest(x.copy() for x in taken.values())
        observation, reward, over, cut, info = checked_step(env.step(action))
        steps.append(step | {"rewards": np.array(reward), files.TERMINATIONS: np.array(over)})
        score += reward
        if over or cut or length >= envs.episode_limit:
            break
    outcome = read_success(info), not (over or cut), read_metrics(info)
    return Episode(score, length, *outcome, recording=files.stacked(steps))


def _action_part(action: Any, part: Part, codec: ActionCodec) -> tuple[str, np.ndarray]:
    """Return one named array of an action, clipped and cast as training would pass it on."""
    name, array = _part("actions", action, part.path, part.shape)
    values, own = array.ravel().astype(float), part.columns
    if part.continuous:
        values = values.clip(codec.low[own], codec.high[own])
        values = values if part.dtype.kind == "f" else values.round()
        valid = np.isfinite(values)
    else:
        valid = is_choice(values - codec.start[own], codec.sizes[own])
    if not valid.all():
        raise BadInput(
            f"the policy returned {reprlib.repr(action)}; it must return one action of the env's "
            "action_space"
        )
    return name, values.astype(part.dtype).reshape(part.shape)


def _part(
    stem: str, whole: Any, path: Sequence[Any], shape: tuple[int, ...] | None = None
) -> tuple[str, np.ndarray]:
    """Return the name and a copy of the array at `path`. An env may reuse its own arrays."""
    name, value = files.array_name(stem, path), whole
    with contextlib.suppress(LookupError, TypeError, ValueError):
        for key in path:
            value = value[key]
        array = np.array(value) if shape is None else np.array(value).reshape(shape)
        if array.dtype.kind in "biuf":
            return name, array
    raise BadInput(
        f"cannot record {name} from {reprlib.repr(whole)}; the policy must return one action of "
        "the env's action_space, and the env observations of its observation_space"
    )
