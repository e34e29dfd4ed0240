"""A first look at an env with several agents: random play shows its masks, teams and roles."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces

from a3c.config.settings import Settings
from a3c.envs import zoo
from a3c.envs.agents.game import Game, TurnBasedGame, View, open_game, random_actions
from a3c.envs.agents.teams import are_clear, find_teams, observations_show_roles
from a3c.envs.entities import size_sets
from a3c.envs.masking import find_mask
from a3c.envs.roster import Roster
from a3c.envs.spaces.boards import count_moves, with_boards
from a3c.envs.spaces.masks import KEY, MaskReader
from a3c.envs.spaces.observations import MASK
from a3c.envs.task import Task
from a3c.errors import BadInput, describe

_STRETCH = 25  # actions of each agent; a longer game gives several samples of the rewards
_SAMPLES = 100  # games or stretches
_SECONDS, _MAX_SECONDS = 5.0, 30.0  # the second, while it is not clear who is against whom
_MAX_FEATURES = 1024  # of an observation that is searched for the agent's role
_MAX_STATE = 1024  # numbers; a larger state is usually an image


def survey(env: Any, settings: Settings, read_spaces: Callable[[Any], Task]) -> Task:
    """Play some games at random, and return the env's task.

    Args:
        read_spaces: Makes the task of anything that has an observation and an action space.

    Raises:
        BadInput: The env breaks PettingZoo's API, or a setting cannot apply to it.
    """
    if settings.frames.skip_rate > 1:
        raise BadInput("actions cannot be repeated in an env with several agents; drop --skip-rate")
    if settings.environment.action_mask == "action-space":
        raise BadInput("with several agents, give info['action_mask']; drop --action-mask")
    game = open_game(env)
    members, policies = _group_by_spaces(game, read_spaces)
    shape = settings.network
    if shape.model in ("auto", "mlp") and shape.encoder is None:
        layout = settings.frames.image_layout
        members = [_with_flat_boards(x, zoo.takes_turns(env), layout) for x in members]
    if members[1:] and settings.sets.action_entities:
        raise BadInput("--action-entities needs all agents to have the same spaces; drop it")
    if any(x.observations.sets for x in members):
        members = _with_room_for_sets(game, members, policies, settings)
    trial = _Trial(game, members, policies, settings.environment.action_mask)
    trial.play(needs_teams := settings.agents.competitive == "auto")
    members = [replace(x, mask=trial.mask_place(i)) for i, x in enumerate(members)]
    sharing = [[x for x, own in enumerate(policies) if own == i] for i in range(len(members))]
    roster = Roster(
        tuple(map(str, game.agents)),
        tuple(policies),
        find_teams(np.array(trial.rewards), zoo.takes_turns(env), settings.agents.competitive),
        zoo.takes_turns(env),
        not all(observations_show_roles([trial.features[x] for x in seats]) for seats in sharing),
        trial.state_size,
        needs_teams and len(trial.rewards) < _SAMPLES and not are_clear(trial.rewards),
    )
    return Task.of_agents(roster, members)


def _group_by_spaces(
    game: Game, read_spaces: Callable[[Any], Task]
) -> tuple[list[Task], list[int]]:
    """Return a task for each distinct pair of spaces, and which of them each agent has."""
    members, policies = list[Task](), []
    for agent in game.agents:
        try:
            observed, acted = game.env.observation_space(agent), game.env.action_space(agent)
        except (AttributeError, LookupError, TypeError) as error:
            raise BadInput(
                f"cannot read the spaces of agent {agent!r} ({describe(error)}); define the "
                "methods observation_space(agent) and action_space(agent)"
            ) from error
        try:
            own = SimpleNamespace(observation_space=observed, action_space=acted, unwrapped=None)
            task = read_spaces(own)
            task.traits  # noqa: B018  (reads both spaces)
        except BadInput as error:
            raise BadInput(f"agent {agent!r}: {error}") from error
        members += [task] * (task not in members)
        policies.append(members.index(task))
    return members, policies


def _with_room_for_sets(
    game: Game, members: list[Task], policies: list[int], settings: Settings
) -> list[Task]:
    """Size each policy's sets by its agents' first observations."""
    with contextlib.suppress(Exception):  # `_Trial` reports it, and names the agent
        game.reset(seed=0)
        seen = [(policies[seat], view[0]) for seat, view in game.waiting.items()]
        return [
            size_sets(member, settings.sets, [x for policy, x in seen if policy == i])
            for i, member in enumerate(members)
        ]
    return members


def _with_flat_boards(task: Task, takes_turns: bool, layout: str) -> Task:
    """Read each board as a vector. A CNN would take thrice as long."""
    moves = count_moves(task.actions) if takes_turns else None
    return replace(task, observation_space=with_boards(task.observation_space, moves, layout))


class _Trial:
    """Random play, which checks all that the env returns.

    Attributes:
        rewards: Each agent's total, for each game or stretch of a game.
        features: Some observations of each agent, as flat vectors.
        state_size: As in `Roster`.
    """

    def __init__(self, game: Game, members: list[Task], policies: list[int], masks: str) -> None:
        self._game, self._members, self._policies, self._masks = game, members, policies, masks
        self._places: list[set[str | None]] = [set() for _ in members]
        self._codecs = [replace(x, mask="info").observations for x in members]  # with a mask
        self._generator = np.random.default_rng(0)
        self.rewards: list[np.ndarray] = []
        self.features: list[list[np.ndarray]] = [[] for _ in policies]
        self.state_size = 0

    def mask_place(self, policy: int) -> str | None:
        """Where that policy's agents have their masks, as `Task.mask` names it."""
        places, task = self._places[policy], self._members[policy]
        if self._masks == "none" or not task.actions.discrete_width:
            return None
        if "observation" in places or KEY in dict(task.observation_space.get("parts", ())):
            return "observation"
        if self._masks == "info" or places == {"info", None}:
            return "optional info"
        return "info" if "info" in places else None

    def play(self, needs_teams: bool) -> None:
        game, started, seats = self._game, time.monotonic(), len(self._policies)
        while len(self.rewards) < _SAMPLES:
            seconds = time.monotonic() - started
            is_late = self.rewards and seconds >= _SECONDS
            if is_late and (not needs_teams or seconds >= _MAX_SECONDS or are_clear(self.rewards)):
                return
            if not (game.waiting and self.rewards):
                self._reset()
            totals, actions = np.zeros(seats), 0
            while game.waiting and actions < _STRETCH * seats:
                actions += len(game.waiting)
                self._step()
                for seat, reward in game.rewards.items():
                    totals[seat] += reward
            self.rewards.append(np.nan_to_num(totals, posinf=0, neginf=0))

    def _reset(self) -> None:
        game = self._game
        try:
            game.reset(seed=len(self.rewards))
        except BadInput:
            raise
        except Exception as error:
            raise BadInput(
                f"the env's reset() failed ({describe(error)}); it must take the keywords seed "
                "and options, and set env.agents"
            ) from error
        self._totals, self._since_turn = np.zeros((2, len(self._policies)))
        self._paid = set[int]()  # the seats that env.rewards has given anything in this game
        if not self.rewards:
            self.state_size = _state_size(game.env)

    def _step(self) -> None:
        game = self._game
        if self.state_size and _state_size(game.env) != self.state_size:
            self.state_size = 0  # as where it joins the observations of the agents that are left
        actions = {seat: self._choose(seat, view) for seat, view in game.waiting.items()}
        self._since_turn[list(actions)] = 0
        try:
            game.step(actions)
        except BadInput:
            raise
        except Exception as error:
            seat = next(iter(actions))
            raise game.broken(
                game.agents[seat],
                f"the env failed after the random action {actions[seat]} ({describe(error)}); "
                f"correct the env, or forbid illegal actions with an {KEY!r}",
            ) from error
        for seat, reward in game.rewards.items():
            self._totals[seat] += reward
            self._since_turn[seat] += reward
        self._paid |= game.rewards.keys()
        if isinstance(game, TurnBasedGame):
            for seat in game.waiting:
                self._check_last_reward(seat, game.last_reward(game.agents[seat]))
            for seat in game.exits.keys() - self._paid:
                self._check_last_reward(seat, game.parting_rewards.get(seat, 0))

    def _check_last_reward(self, seat: int, shown: Any) -> None:
        """We add up `env.rewards`. `last()` may show that, or a sum that is never kept or reset."""
        game, expected = self._game, self._since_turn[seat]
        known = 0, expected, self._totals[seat]
        if math.isfinite(known[2]) and not np.isclose(shown, known, 1e-3, 1e-5).any():
            raise game.broken(
                game.agents[seat],
                f"last() reports a reward of {shown}, but env.rewards added up to {expected:g} "
                "since its last turn; set env.rewards anew in every step(), and leave them there",
            )

    def _choose(self, seat: int, view: View) -> Any:
        """Check an agent's view, and return a random legal action in the env's own format."""
        game, task = self._game, self._members[self._policies[seat]]
        wants_mask = self._masks != "none" and task.actions.discrete_width
        place = find_mask(None, *view) if wants_mask else None
        self._places[self._policies[seat]].add(place)
        codec = self._codecs[self._policies[seat]]
        try:
            codec.encode(view[0], arrays := codec.empty(1), 0)
            if place:
                codec.restrict(arrays, 0, MaskReader(task.actions, place).read(None, *view))
        except BadInput as error:
            raise game.broken(game.agents[seat], error) from error
        row = random_actions(task.actions, 1, arrays.pop(MASK, None), self._generator)
        if sum(x.size for x in arrays.values()) <= _MAX_FEATURES:
            self.features[seat].append(np.concatenate([x.ravel() for x in arrays.values()]))
        return task.actions.for_envs(task.actions.decode(row))[0]


def _state_size(env: Any) -> int:
    """The size of the env's `state()`, or 0 if it has none that is a short array of numbers."""
    with contextlib.suppress(Exception):
        state, space = np.asarray(env.state(), np.float32), getattr(env, "state_space", None)
        has_fixed_size = space is None or isinstance(space, spaces.Box | spaces.MultiBinary)
        if has_fixed_size and state.size <= _MAX_STATE and np.isfinite(state).all():
            return state.size
    return 0
