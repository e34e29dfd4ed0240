"""Building an env once before training, to read its spaces and to catch mistakes early."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from a3c.config.settings import FrameSettings, Settings
from a3c.envs.atari.frames import FrameFormat
from a3c.envs.atari.game import make_game
from a3c.envs.lookup import Env, EnvSource
from a3c.envs.spaces.masks import KEY, find_mask
from a3c.envs.spaces.observations import Description, ObservationCodec, describe_space
from a3c.envs.task import Task
from a3c.envs.vector import SubEnvs
from a3c.envs.wrappers import time_limit
from a3c.errors import BadInput, describe


def first_observation(env: Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    """Reset an env. Returns (observation, info), or raises `BadInput` if the env does not."""
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise BadInput("the env's reset() must return (observation, info), as Gymnasium's do")
    return result


def inspect_env(source: EnvSource, settings: Settings) -> Task:
    """Build, reset and close one instance of an env that is not an Atari game.

    Returns:
        Its task: the spaces, the time limit, and where it keeps its action mask.

    Raises:
        BadInput: The env cannot be built, or its first observation or mask is invalid.
    """
    # chdir restores the working folder afterwards, in case the env changes it.
    with contextlib.chdir("."), contextlib.closing(source.make_checked()) as env:
        task = _read_spaces(env, source.id, settings.frames)
        wants_mask = settings.environment.action_mask == "auto" and task.actions.discrete_width > 0
        try:
            if task.vector_size:
                observation, info = SubEnvs(env, wants_mask).reset(0)[0]
            else:
                observation, info = first_observation(env, 0)
        except BadInput:
            raise
        except Exception as error:
            if isinstance(error, TypeError) and "unexpected keyword" in str(error):
                fix = "define reset(self, *, seed=None, options=None)"
                raise BadInput(f"{error}; {fix}") from error
            return task  # the error may be temporary; if not, a worker reports it with a traceback
        task.observations.encode(observation, task.observations.empty(1), 0)
        if wants_mask:
            task = replace(task, mask=find_mask(env, observation, info))
        if task.masks:
            task.masks.read(env, observation, info)
            if task.skip > 1:
                raise BadInput("a repeated action may no longer be legal; drop --skip-rate")
        return task


def _read_spaces(env: Any, name: str, frames: FrameSettings) -> Task:
    """The task as far as it can be known without a reset."""
    size, skip = int(env.num_envs) if isinstance(env, VectorEnv) else 0, frames.skip_rate
    names = [f"{'single_' * bool(size)}{role}_space" for role in ("observation", "action")]
    if not all(hasattr(env, x) for x in names):
        raise BadInput(f"{name} must set {' and '.join(names)}")
    if size and skip > 1:
        raise BadInput("a vector env's episodes end at different steps; drop --skip-rate")
    observed, acted = (getattr(env, x) for x in names)
    limit = time_limit(env)
    return Task(
        _with_frame_settings(describe_space(observed, layout=frames.image_layout), frames),
        describe_space(acted, bounds=True),
        skip=skip,
        time_limit=limit and math.ceil(limit / skip),
        vector_size=size,
    )


def _with_frame_settings(space: Description, frames: FrameSettings) -> Description:
    """Add --frame-stack, --frame-size and --grayscale to the parts that they apply to, in place."""
    for leaf in ObservationCodec(space).leaves:
        if frames.frame_stack > 1 and leaf.role != "goal" and leaf.key != KEY:
            leaf.description["stack"] = frames.frame_stack
        if leaf.image and frames.frame_size:
            leaf.description.update(layout=leaf.image.layout, size=list(frames.frame_size))
        if leaf.image and frames.grayscale and leaf.image.colours == 3:
            leaf.description.update(layout=leaf.image.layout, grey=True)
    return space


def inspect_game(source: EnvSource, settings: Settings, colour: bool) -> Task:
    """Make the task of an Atari game. `colour` keeps the frames in RGB."""
    keywords, asked = dict(source.atari or {}), settings.frames
    limit = keywords.pop("max_episode_steps", source.spec and source.spec.max_episode_steps)
    game = make_game(keywords, asked.skip_rate, settings.atari)
    try:
        ale = game.load(0)
        limit = limit and math.ceil(max(limit, 0) / (1 if game.env_skips else game.skip[0]))
    except Exception as error:
        raise BadInput(f"cannot load {game.rom} ({describe(error)}); check --env-kwargs") from error
    rows = ale.getScreenDims()[0]
    if asked.frame_size is None:
        raise BadInput("an Atari game needs a --frame-size, such as 84 84")
    height, width = asked.frame_size
    # Dropping a few blank rows at the top can give a whole-number factor, which is faster.
    top, bottom = settings.atari.crop or (rows % height if rows % height <= 2 else 0, rows)
    bottom = min(bottom, rows)
    if bottom - top < 16:
        raise BadInput(f"--crop must keep at least 16 of the screen's {rows} rows, as in 34 194")
    frames = FrameFormat(top, bottom, height, width, asked.frame_stack, colour)
    return Task(
        describe_space(spaces.Box(0, 255, frames.shape, np.uint8), layout="channels-last"),
        describe_space(spaces.Discrete(len(game.action_set(ale))), bounds=True),
        game,
        frames,
        time_limit=limit or None,
    )
