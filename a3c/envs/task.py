"""A task is what a network must know about an env; a factory builds batches of that env."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium import spaces

from a3c.config.settings import Settings
from a3c.envs import envpool_backend
from a3c.envs.ale_backend import AleBatch
from a3c.envs.atari import AtariBatch, AtariGame, make_game
from a3c.envs.batch import EnvBatch
from a3c.envs.frames import FrameFormat
from a3c.envs.gymnasium_backend import GymnasiumAtariBatch, GymnasiumBatch, first_observation
from a3c.envs.lookup import EnvSource
from a3c.envs.spaces import ActionCodec, Description, ObservationCodec, describe_space
from a3c.errors import BadInput, describe

DEFAULT_MAX_LENGTH = 27_000  # Atari's customary half hour
_ATARI_BATCHES: dict[str, type[AtariBatch]] = {
    "ale": AleBatch,
    "gymnasium": GymnasiumAtariBatch,
    "envpool": envpool_backend.EnvPoolAtariBatch,
}


@dataclass(frozen=True)
class Task:
    observation_space: Description
    action_space: Description
    game: AtariGame | None = None
    frames: FrameFormat | None = None

    @cached_property
    def observations(self) -> ObservationCodec:
        return ObservationCodec(self.observation_space)

    @cached_property
    def actions(self) -> ActionCodec:
        return ActionCodec(self.action_space)

    @property
    def has_goals(self) -> bool:
        paths = {leaf.path for leaf in self.observations.leaves if leaf.part == "vector"}
        return {("achieved_goal",), ("desired_goal",)} <= paths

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
        return cls(plain["observation_space"], plain["action_space"], game, frames)


def inspect_env(source: EnvSource) -> Task:
    """Build the env once, to read its spaces and to catch a misfit before training starts."""
    env = source.make_checked()
    try:
        if not hasattr(env, "observation_space") or not hasattr(env, "action_space"):
            raise BadInput(f"{source.id} must set observation_space and action_space")
        task = Task(
            describe_space(env.observation_space), describe_space(env.action_space, bounds=True)
        )
        try:
            observation, _ = first_observation(env, 0)
        except BadInput:
            raise
        except Exception as error:
            if isinstance(error, TypeError) and "unexpected keyword" in str(error):
                raise BadInput(
                    f"{error}; define reset(self, *, seed=None, options=None)"
                ) from error
            return task  # it may be a passing fault; a worker reports it with its traceback
        task.observations.encode(observation, task.observations.empty(1), 0)
        return task
    finally:
        env.close()


def inspect_game(keywords: dict[str, Any], settings: Settings) -> Task:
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
    frames = FrameFormat(
        top, bottom, height, width, settings.frame_stack, settings.model == "rl-a3c"
    )
    if frames.shape[2] > height:
        raise BadInput("--frame-stack is too large for this --frame-size; lower it")
    return Task(
        describe_space(spaces.Box(0, 255, frames.shape, np.uint8)),
        describe_space(spaces.Discrete(len(game.action_set(ale))), bounds=True),
        game,
        frames,
    )


def choose_backend(requested: str, source: EnvSource, task: Task) -> str:
    """`auto` follows the measurements in docs/performance.md."""
    if requested == "ale" and not task.game:
        raise BadInput(f"--backend ale runs Atari games only, and {source.id} is none; use auto")
    if requested == "envpool":
        envpool_backend.check_support(source, task.game)
    if requested != "auto":
        return requested
    if task.game:
        return "ale"
    return "envpool" if envpool_backend.can_stand_in(source) else "gymnasium"


@dataclass(frozen=True)
class EnvFactory:
    source: EnvSource
    task: Task
    backend: str
    max_length: int | None

    def __call__(self, seeds: Sequence[int], render: bool = False) -> EnvBatch:
        task, spec = self.task, self.source.spec
        own_limit = self.source.kwargs.get("max_episode_steps", spec and spec.max_episode_steps)
        max_length = self.max_length or max(own_limit or 0, DEFAULT_MAX_LENGTH)
        common = seeds, task.observations, task.actions, max_length
        if task.game and task.frames:
            return _ATARI_BATCHES[self.backend](task.game, task.frames, *common)
        if self.backend == "envpool":
            return envpool_backend.EnvPoolBatch(self.source.id, *common)
        make = partial(self.source.make_checked, render=True) if render else self.source.make
        return GymnasiumBatch(make, *common)


def draw_seeds(count: int, *key: int) -> list[int]:
    """Unrelated seeds for each key, small enough for every back end."""
    return [int(seed) >> 1 for seed in np.random.SeedSequence(key).generate_state(count)]
