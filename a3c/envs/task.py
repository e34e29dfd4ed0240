"""A task is what a network must know about an env."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from a3c.envs.atari.frames import FrameFormat
from a3c.envs.atari.game import AtariGame
from a3c.envs.spaces.actions import ActionCodec
from a3c.envs.spaces.masks import MaskReader
from a3c.envs.spaces.observations import GOALS, Description, ObservationCodec


@dataclass(frozen=True)
class Task:
    observation_space: Description
    action_space: Description
    atari: AtariGame | None = None
    frames: FrameFormat | None = None
    mask: str | None = None  # where the env keeps its action mask
    skip: int = 1  # the env's steps for one action, outside Atari
    time_limit: int | None = None  # the env's own, in actions
    vector_size: int = 0  # how many envs one instance runs, if it is a vector env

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
        pictures = [leaf.image for leaf in self.observations.leaves if leaf.image]
        found = {
            "continuous": self.actions.continuous,
            "image": self.observations.has_images,
            "grid": bool(pictures) and all(x.is_grid for x in pictures),
            "atari": self.atari is not None,
            "goal": self.has_goals,
        }
        return [trait for trait, present in found.items() if present]

    @property
    def is_altered(self) -> bool:
        """Whether it repeats actions, or stacks, resizes or greys observations, outside Atari."""
        marks = (x.description.keys() & {"stack", "size", "grey"} for x in self.observations.leaves)
        return self.skip > 1 or any(marks)

    def fits(self, other: "Task") -> bool:
        """Whether a network made for one can play the other."""
        return self.action_space == other.action_space and self._outline() == other._outline()

    def _outline(self) -> list[Any]:
        """What the env gives, however a network reads it."""
        keys = "kind", "shape", "sizes", "start"
        return [
            (leaf.path, leaf.description["dtype"] == "uint8", *map(leaf.description.get, keys))
            for leaf in self.observations.leaves
        ]

    def read_as(self, trained: "Task") -> "Task":
        """With its observations read as a saved network read them, if that fits."""
        space = trained.observation_space if self.fits(trained) else self.observation_space
        return dataclasses.replace(self, observation_space=space)

    def to_plain(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Task":
        game = AtariGame(**plain["atari"]) if plain["atari"] else None
        frames = FrameFormat(**plain["frames"]) if plain["frames"] else None
        known = {x.name: plain[x.name] for x in dataclasses.fields(cls) if x.name in plain}
        return dataclasses.replace(cls(**known), atari=game, frames=frames)
