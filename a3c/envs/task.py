"""`Task`: the facts about an env that a network depends on. Every model file stores one."""

import copy
import dataclasses
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from a3c.envs.atari.frames import FrameFormat
from a3c.envs.atari.game import AtariGame
from a3c.envs.roster import JointCodec, Roster
from a3c.envs.spaces.actions import ActionCodec
from a3c.envs.spaces.masks import MaskReader
from a3c.envs.spaces.observations import GOALS, Description, ObservationCodec, walk


@dataclass(frozen=True)
class Task:
    """An env's spaces and conventions, with the codecs that translate them for a network."""

    observation_space: Description
    action_space: Description
    atari: AtariGame | None = None
    frames: FrameFormat | None = None  # on Atari only
    mask: str | None = None  # where the env keeps its action mask; see `masks.PLACES`
    skip: int = 1  # env steps for each action; Atari's is in `atari`
    time_limit: int | None = None  # the env's own, counted in actions
    vector_size: int = 0  # `num_envs` of a vector env, or 0 for a single env
    normalized: tuple[str, ...] = ()  # "observations" or "rewards", if a wrapper normalises them
    # With several agents, each member is one policy's task, and the spaces above join theirs.
    agents: Roster | None = None
    members: tuple["Task", ...] = ()

    @classmethod
    def of_agents(cls, roster: Roster, members: Sequence["Task"]) -> "Task":
        spaces = [x.observation_space for x in members], [x.action_space for x in members]
        observed, acted = (
            {"kind": "parts", "parts": list(map(list, enumerate(x))), "tuple": True}
            if members[1:]
            else x[0]
            for x in spaces
        )
        return cls(observed, acted, agents=roster, members=tuple(members))

    @cached_property
    def observations(self) -> ObservationCodec:
        if self.agents:
            return JointCodec(self.agents, [member.observations for member in self.members])
        return ObservationCodec(self.observation_space, sum(self.actions.sizes) if self.mask else 0)

    @cached_property
    def actions(self) -> ActionCodec:
        return ActionCodec(self.action_space)

    @cached_property
    def masks(self) -> MaskReader | None:
        return MaskReader(self.actions, self.mask) if self.mask else None

    @property
    def rows_per_env(self) -> int:
        """Each agent of an env is a row of a batch."""
        return len(self.agents.names) if self.agents else 1

    @property
    def has_goals(self) -> bool:
        """Whether the observation has `achieved_goal` and `desired_goal`."""
        return sum(leaf.role == "goal" for leaf in self.observations.leaves) == len(GOALS)

    @property
    def is_board_game(self) -> bool:
        """Whether agents compete in turns, and see a board."""
        has_board = any("board" in leaf.description for leaf in self.observations.leaves)
        roster = self.agents
        return bool(roster and roster.is_competitive and roster.takes_turns and has_board)

    @property
    def traits(self) -> list[str]:
        """The properties that select presets, such as "continuous" or "image"."""
        images = [leaf.image for leaf in self.observations.leaves if leaf.image]
        found = {
            "continuous": self.actions.continuous,
            "set": bool(self.observations.sets),
            "image": self.observations.has_images,
            "grid": bool(images) and all(x.is_grid for x in images),
            "atari": self.atari is not None,
            "goal": self.has_goals,
            "agents": self.agents is not None,
            "agents.set": bool(self.agents and self.observations.sets),
            "competitive": self.agents is not None and self.agents.is_competitive,
            "board": self.is_board_game,
        }
        return [trait for trait, present in found.items() if present]

    @property
    def is_altered(self) -> bool:
        """Whether it has sets, or a flag for frames such as --skip-rate applies (not Atari)."""
        marks = (x.description.keys() & {"stack", "size", "grey"} for x in self.observations.leaves)
        return self.skip > 1 or any(marks) or bool(self.observations.sets)

    def fits(self, other: "Task") -> bool:
        """Whether a network that was made for one task can play the other."""
        if self.agents or other.agents:
            seats = [x.agents and (x.agents.names, x.agents.policies) for x in (self, other)]
            return seats[0] == seats[1] and all(map(Task.fits, self.members, other.members))
        if self.actions.picks_entity and other.actions.picks_entity:
            has_same_actions = True
        else:
            has_same_actions = self.action_space == other.action_space
        dropped = other.observations.dropped
        return has_same_actions and self._outline(dropped) == other._outline(dropped)

    def _outline(self, dropped: Container[Any]) -> list[Any]:
        """The observation's structure, without the choices of how a network reads it."""
        keys = "kind", "shape", "sizes", "start"
        return [
            (leaf.path, leaf.description["dtype"] == "uint8", *map(leaf.description.get, keys))
            for leaf in self.observations.leaves
        ] + [part.outline for part in self.observations.sets if part.path not in dropped]

    def read_as(self, trained: "Task") -> "Task":
        """A copy that reads observations as the `trained` task did, if the two tasks fit."""
        if not self.fits(trained):
            return self
        if self.agents and trained.agents:  # the network depends on what the first look showed
            roster = dataclasses.replace(trained.agents, takes_turns=self.agents.takes_turns)
            return Task.of_agents(roster, list(map(Task.read_as, self.members, trained.members)))
        space, own = copy.deepcopy(trained.observation_space), dict(walk(self.observation_space))
        for path, leaf in walk(space):
            if leaf["kind"] == "set":  # this env's may be larger
                leaf.update(own[path])
        return dataclasses.replace(self, observation_space=space)

    def to_plain(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Task":
        atari = plain["atari"] and AtariGame(**plain["atari"])
        frames = plain["frames"] and FrameFormat(**plain["frames"])
        if plain.get("agents"):
            members = list(map(cls.from_plain, plain["members"]))
            return cls.of_agents(Roster(**plain["agents"]), members)
        return dataclasses.replace(cls(**plain), atari=atari, frames=frames)
