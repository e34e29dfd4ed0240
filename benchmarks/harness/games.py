"""Small games. Two have mixed equilibria, and give the exact exploitability of a policy."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

# From an observation and the agent's name to the probability of each action.
Strategy = Callable[[Any, str], np.ndarray]
PLAYERS = "player_0", "player_1"


class RockPaperScissors(ParallelEnv):
    """One round, in which a win with rock pays double. The equilibrium is 1/4, 1/2, 1/4."""

    metadata: ClassVar = {"name": "rock_paper_scissors"}
    PAYOFFS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])  # of the row's player

    def __init__(self) -> None:
        self.possible_agents = list(PLAYERS)

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(PLAYERS)
        return dict.fromkeys(PLAYERS, 0), {agent: {} for agent in PLAYERS}

    def step(self, actions):
        payoff, self.agents = self.PAYOFFS[actions[PLAYERS[0]], actions[PLAYERS[1]]], []
        rewards = dict(zip(PLAYERS, (payoff, -payoff), strict=True))
        zeros, ones = dict.fromkeys(PLAYERS, 0), dict.fromkeys(PLAYERS, True)
        return zeros, rewards, ones, zeros, {agent: {} for agent in PLAYERS}

    @classmethod
    def exploitability(cls, strategy: Strategy) -> float:
        """The game is symmetric, so one matrix gives either player's best response."""
        return float(np.mean([(cls.PAYOFFS @ strategy(0, agent)).max() for agent in PLAYERS]))


class Doorway(RockPaperScissors):
    """Two agents see the same, and both get 1 if exactly one of them goes through the door."""

    metadata: ClassVar = {"name": "doorway"}

    def action_space(self, agent):
        return spaces.Discrete(2)

    def step(self, actions):
        observations, _, *rest = super().step(actions)
        return observations, dict.fromkeys(PLAYERS, float(sum(actions.values()) == 1)), *rest


class KuhnPoker(AECEnv):
    """Three cards, an ante of 1, and one bet of 1. Action 0 passes, and 1 bets or calls."""

    metadata: ClassVar = {"name": "kuhn_poker"}
    TURNS = "", "p", "b", "pb"  # the histories after which somebody acts

    def __init__(self) -> None:
        self.possible_agents, self._generator = list(PLAYERS), np.random.default_rng()

    def observation_space(self, agent):
        return spaces.MultiDiscrete([3, len(self.TURNS)])

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self._cards, self._history = self._generator.permutation(3), ""
        self.agents, self.agent_selection = list(PLAYERS), PLAYERS[0]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(PLAYERS, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(PLAYERS, False) for _ in range(2))
        self.infos = {agent: {} for agent in PLAYERS}

    def observe(self, agent):
        turn = self.TURNS.index(self._history) if self._history in self.TURNS else 0
        return np.array([self._cards[PLAYERS.index(agent)], turn])

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self._history += "pb"[action]
        self.agent_selection = PLAYERS[len(self._history) % 2]
        if self._history not in self.TURNS:
            payoff = self.payoff(self._cards, self._history)
            self.rewards = dict(zip(PLAYERS, (payoff, -payoff), strict=True))
            self.terminations = dict.fromkeys(PLAYERS, True)
            self._accumulate_rewards()

    @staticmethod
    def payoff(cards, history: str) -> int:
        """The first player's winnings."""
        higher = 1 if cards[0] > cards[1] else -1
        return {"pp": higher, "bp": 1, "pbp": -1, "bb": 2 * higher, "pbb": 2 * higher}[history]

    @classmethod
    def exploitability(cls, strategy: Strategy) -> float:
        """NashConv / 2. Each best response is the best of a player's 64 pure strategies."""
        situations = list(itertools.product(range(3), cls.TURNS))
        bets = {}
        for card, turn in situations:
            observation = np.array([card, cls.TURNS.index(turn)])
            bets[card, turn] = strategy(observation, PLAYERS[len(turn) % 2])[1]

        def value(table, cards, history=""):
            if history not in cls.TURNS:
                return cls.payoff(cards, history)
            chance = table[cards[len(history) % 2], history]
            passed, bet = (value(table, cards, history + x) for x in "pb")
            return (1 - chance) * passed + chance * bet

        gains = []
        for player, sign in enumerate((1, -1)):
            own = [x for x in situations if len(x[1]) % 2 == player]
            pure = itertools.product((0, 1), repeat=len(own))
            tables = (bets | dict(zip(own, choices, strict=True)) for choices in pure)
            deals = list(itertools.permutations(range(3), 2))
            gains.append(max(sign * np.mean([value(x, cards) for cards in deals]) for x in tables))
        return float(np.mean(gains))
