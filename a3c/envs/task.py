"""A task is what a network must know about an env."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from a3c.config.settings import AtariSettings
from a3c.envs.actions import ActionCodec
from a3c.envs.atari import AtariGame, make_game
from a3c.envs.frames import FrameFormat
from a3c.envs.lookup import Env, EnvSource
from a3c.envs.masks import MaskReader, find_mask
from a3c.envs.spaces import GOALS, Description, ObservationCodec, describe_space
from a3c.errors import BadInput, describe


@dataclass(frozen=True)
class Task:
    observation_space: Description
    action_space: Description
    game: AtariGame | None = None
    frames: FrameFormat | None = None
    mask: str | None = None  # where the env keeps its action mask

    @cached_property
    def observations(self) -> ObservationCodec:
        return ObservationCodec(self.observation_space, sum(self.actions.sizes) if self.mask else 0)

    @cached_property
    def actions(self) -> ActionCodec:
        return ActionCodec(self.action_space)

    @cached_property
    def masks(self) -> MaskReader | None:
        return MaskReader(self.actions, self.mask) if self.mask else None

    @property
    def has_goals(self) -> bool:
        return sum(leaf.role == "goal" for leaf in self.observations.leaves) == len(GOALS)

    @property
    def traits(self) -> list[str]:
        """What selects presets."""
        found = {
            "continuous": self.actions.continuous,
            "image": self.observations.has_images,
            "atari": self.game is not None,
            "goal": self.has_goals,
        }
        return [trait for trait, present in found.items() if present]

    def fits(self, other: "Task") -> bool:
        """Whether a network made for one can play the other."""
        same_actions = self.action_space == other.action_space
        return same_actions and self.observation_space == other.observation_space

    def to_plain(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Task":
        game = AtariGame(**plain["game"]) if plain["game"] else None
        frames = FrameFormat(**plain["frames"]) if plain["frames"] else None
        return cls(
            plain["observation_space"], plain["action_space"], game, frames, plain.get("mask")
        )


def first_observation(env: Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise BadInput("the env's reset() must return (observation, info), as Gymnasium's do")
    return result


def inspect_env(source: EnvSource, with_mask: bool = True) -> Task:
    """Build the env once, to read its spaces and to catch a misfit before training starts."""
    env = source.make_checked()
    try:
        if not hasattr(env, "observation_space") or not hasattr(env, "action_space"):
            raise BadInput(f"{source.id} must set observation_space and action_space")
        task = Task(
            describe_space(env.observation_space), describe_space(env.action_space, bounds=True)
        )
        try:
            observation, info = first_observation(env, 0)
        except BadInput:
            raise
        except Exception as error:
            if isinstance(error, TypeError) and "unexpected keyword" in str(error):
                raise BadInput(
                    f"{error}; define reset(self, *, seed=None, options=None)"
                ) from error
            return task  # it may be a passing fault; a worker reports it with its traceback
        task.observations.encode(observation, task.observations.empty(1), 0)
        if with_mask and task.actions.choices:
            task = dataclasses.replace(task, mask=find_mask(env, observation, info))
        if task.masks:
            task.masks.read(env, observation, info)
        return task
    finally:
        env.close()


def inspect_game(keywords: dict[str, Any], settings: AtariSettings, colour: bool) -> Task:
    game = make_game(keywords, settings.skip_rate, settings.noop_max, settings.fire_reset)
    try:
        ale = game.load(0)
    except Exception as error:
        raise BadInput(f"cannot load {game.rom} ({describe(error)}); check --env-kwargs") from error
    rows = ale.getScreenDims()[0]
    height, width = settings.frame_size
    # Dropping a few blank rows at the top can give a whole-number factor, which is faster.
    top, bottom = settings.crop or (rows % height if rows % height <= 2 else 0, rows)
    bottom = min(bottom, rows)
    if bottom - top < 16:
        raise BadInput(f"--crop must keep at least 16 of the screen's {rows} rows, as in 34 194")
    frames = FrameFormat(top, bottom, height, width, settings.frame_stack, colour)
    if frames.shape[2] > height:
        raise BadInput("--frame-stack is too large for this --frame-size; lower it")
    return Task(
        describe_space(spaces.Box(0, 255, frames.shape, np.uint8)),
        describe_space(spaces.Discrete(len(game.action_set(ale))), bounds=True),
        game,
        frames,
    )
