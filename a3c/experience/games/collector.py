"""Filling rollouts from games, so that to an algorithm each agent is one env of a batch.

A step of a row runs from one of the agent's actions to its next turn, and its reward is all that
the agent got in between. Rows fill at their own pace, since agents take turns, leave early, or are
played by an opponent. A rollout ends when one row is full, and the rest of each row is not valid.
An action whose outcome is still open then becomes the first step of the next rollout.
"""

import time
from collections.abc import Callable, Container

import numpy as np
import torch

from a3c.config.learning import RolloutSettings
from a3c.envs.backends.games import GameBatch
from a3c.envs.batch import Episode, Step
from a3c.experience.collector import Actor, Collector
from a3c.experience.games.matchmaking import LEARNER, Matchmaker
from a3c.experience.report import Report
from a3c.experience.rollout import Rollout
from a3c.experience.stagger import Stagger
from a3c.shared.memory import Fields


class GameCollector(Collector):
    def __init__(
        self,
        games: GameBatch,
        actor: Actor,
        settings: RolloutSettings,
        heartbeat: Callable[[], None],
        rules: Container[str],
        matchmaker: Matchmaker,
        fields: Fields,
    ) -> None:
        super().__init__(games, actor, settings, heartbeat, rules)
        self._games, self._matchmaker = games, matchmaker
        # The steps are gathered here, since the caller may bring another rollout each time.
        self._draft = Rollout.over(fields)
        for key, x in games.observation.items():
            self._draft.observations[key][:] = x  # so that an unused step has a legal action
        self._rows = np.arange(games.size)
        self._counts = np.zeros(games.size, np.int64)  # of each row's actions in the draft
        self._is_open = np.zeros(games.size, bool)  # its last action is still earning rewards
        self._before = torch.zeros_like(self._state)  # the recurrent state before that action
        self._has_values = False
        if self._stagger:
            moves = games.seats if games.roster.takes_turns else 1
            self._stagger = Stagger(len(games.games), settings.num_steps * moves)
        for game in range(len(games.games)):
            matchmaker.seat(game)

    def _fill(self, rollout: Rollout, steps: int, report: Report) -> tuple[list[Episode], float]:
        games = self._games
        episodes, in_envs = list[Episode](), 0.0
        actions = np.zeros_like(self._draft.actions[0])
        while True:
            waiting = games.waiting.nonzero()[0]
            owners = self._matchmaker.owners(waiting)
            own = waiting[owners == LEARNER]
            if len(own):
                if self._counts[own].max() == rollout.length:
                    break
                actions[own] = self._decide(own, waiting, steps)
            if len(own) < len(waiting):
                for number, opponent in enumerate(self._matchmaker.opponents):
                    if len(rows := waiting[owners == number]):
                        actions[rows] = opponent.act(rows)

            before = time.perf_counter()
            step = games.step(actions[waiting], waiting)
            in_envs += time.perf_counter() - before
            self._credit(step)
            for game, episode in step.episodes.items():
                self._matchmaker.seat(game, episode.length)
            self._count_faults(step, report)
            episodes += step.episodes.values()
            self._heartbeat()
        self._hand_over(rollout)
        return episodes, in_envs

    def _decide(self, own: np.ndarray, waiting: np.ndarray, steps: int) -> np.ndarray:
        """Choose and record the actions of the `own` rows. Returns them, [len(own), width]."""
        # The network always gets the same number of rows: one of each game, or all of them.
        shown = waiting if self._games.roster.takes_turns else self._rows
        seen = {key: x[shown] for key, x in self._games.observation.items()}
        is_recurrent = self._actor.network.state_size > 0
        state = self._state[shown] if is_recurrent else self._state[: len(shown)]
        decision = self._actor.explore(self._as_inputs(seen), state, steps)

        draft, places, at = self._draft, shown.searchsorted(own), (self._counts[own], own)
        for key, x in seen.items():
            draft.observations[key][at] = x[places]
        actions = draft.actions[at] = decision.actions.cpu().numpy()[places]
        for name, extra in decision.extras.items():
            draft.extras[name][at] = extra.cpu().numpy()[places]
        self._has_values = decision.values is not None
        if decision.values is not None:
            draft.values[at] = decision.values.cpu().numpy()[places]
        if is_recurrent:
            first = own[at[0] == 0]
            draft.state[first] = self._state[first].cpu().numpy()
            self._before[own], self._state[own] = self._state[own], decision.state[places]
        self._counts[own] += 1
        self._is_open[own] = True
        return actions

    def _credit(self, step: Step) -> None:
        """Add a step's rewards and endings to each agent's latest action."""
        draft = self._draft
        rows = (self._is_open & (step.rewards != 0)).nonzero()[0]
        draft.rewards[self._counts[rows] - 1, rows] += step.rewards[rows]
        if not len(left := (step.terminated | step.truncated).nonzero()[0]):
            return
        rows = left[self._is_open[left]]
        at = self._counts[rows] - 1, rows
        draft.terminated[at], draft.truncated[at] = step.terminated[rows], step.truncated[rows]
        draft.ended[at] = True
        if len(cut := rows[step.truncated[rows]]):
            at, finals = (self._counts[cut] - 1, cut), {}
            for key, x in draft.finals.items():
                x[at] = finals[key] = np.array([step.final_observations[i][key] for i in cut])
            draft.final_values[at] = self._values(finals, self._state[cut])
        self._forget(left)

    def _forget(self, rows: np.ndarray) -> None:
        self._is_open[rows] = False
        if self._actor.network.state_size:
            self._state[rows] = 0
        for opponent in self._matchmaker.opponents:
            opponent.forget(rows)

    def _values(self, observation: dict[str, np.ndarray], state: torch.Tensor) -> np.ndarray:
        values = self._actor.value(self._as_inputs(observation), state)
        assert values is not None
        return values.cpu().numpy()

    def _hand_over(self, rollout: Rollout) -> None:
        """Copy the steps whose outcomes are known into the rollout, and start the next draft."""
        games, draft, length = self._games, self._draft, rollout.length
        carried = (self._is_open & ~games.waiting).nonzero()[0]
        self._counts[carried] -= 1
        counts, at = self._counts, (self._counts[carried], carried)

        # Each row bootstraps from its next observation: the present one, or the open action's.
        state = self._state.clone()
        state[carried] = self._before[carried]
        for key, x in draft.observations.items():
            x[length] = games.observation[key]
            x[length, carried] = x[at]
        start = length if self._has_values else 0
        rows = {key: x[start:].reshape(-1, *x.shape[2:]) for key, x in draft.observations.items()}
        values = self._values(rows, state if start else state.new_empty(draft.values.size, 0))
        draft.values[start:] = values.reshape(-1, games.size)

        rollout.copy_steps(draft)
        rollout.valid[:] = np.arange(length)[:, None] < counts
        rollout.terminated[~rollout.valid] = rollout.ended[~rollout.valid] = True
        short = ((counts > 0) & (counts < length) & self._is_open).nonzero()[0]
        short = short[~draft.ended[counts[short] - 1, short]]
        last = counts[short] - 1, short
        rollout.truncated[last], rollout.final_values[last] = True, draft.values[length, short]

        open_rewards = draft.rewards[at]
        draft.rewards[:] = draft.terminated[:] = draft.truncated[:] = draft.ended[:] = False
        draft.rewards[0, carried] = open_rewards
        for x in (
            *draft.observations.values(),
            *draft.extras.values(),
            draft.actions,
            draft.values,
        ):
            x[0, carried] = x[at]
        draft.state[carried] = self._before[carried].cpu().numpy()
        self._counts[:], self._is_open[:] = 0, False
        self._counts[carried], self._is_open[carried] = 1, True

    def _reset_early(self, index: np.ndarray) -> None:
        self._games.reset(index)
        for game in index.tolist():
            rows = self._rows[self._games.rows_of(game)]
            self._counts[rows] = self._draft.rewards[0, rows] = 0
            self._forget(rows)
            self._matchmaker.seat(game)
