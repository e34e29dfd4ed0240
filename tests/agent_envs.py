"""Small PettingZoo envs in which the right credit for every action is known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

COUNTS, CHOICES = spaces.Box(0, np.inf, (3,)), spaces.Discrete(3)


class Relay(AECEnv):
    """Three agents move in a random order, and each leaves after its own number of moves.

    An observation is [seat, moves so far, game]. A move pays 10 * (action + 1) at once, and 1 more
    with the next move of anyone. c joins late, and is truncated instead of terminated.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    MOVES = {"a": 3, "b": 5, "c": 2}  # noqa: RUF012

    def __init__(self, mask_in_info=False):
        self.possible_agents, self.render_mode = ["a", "b", "c"], None
        self._mask_in_info, self._game, self.level = mask_in_info, 0, 0

    def observation_space(self, agent):
        return COUNTS

    def action_space(self, agent):
        return CHOICES

    def set_level(self, level):
        self.level = level

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self.agents, self._owed, self._game = [], None, self._game + 1
        self.rewards, self._cumulative_rewards, self.infos = {}, {}, {}
        self.terminations, self.truncations, self._moves = {}, {}, {}
        self._join("a")
        self._join("b")
        self._select()

    def _join(self, agent):
        self.agents.append(agent)
        self.rewards[agent] = self._cumulative_rewards[agent] = self._moves[agent] = 0
        self.terminations[agent] = self.truncations[agent] = False
        self.infos[agent] = {}

    def _select(self):
        able = [x for x in self.agents if self._moves[x] < self.MOVES[x]]
        self.agent_selection = str(self._generator.choice(able or self.agents))
        for agent in self.agents:
            self.infos[agent] = {"moves": self._moves[agent], "level": self.level}
            if self._mask_in_info:
                self.infos[agent]["action_mask"] = np.arange(3) != self._moves[agent] % 3
        self._deads_step_first()

    def observe(self, agent):
        seat = self.possible_agents.index(agent)
        return np.array([seat, self._moves[agent], self._game], np.float32)

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            return self._was_dead_step(action)
        assert not self._mask_in_info or action != self._moves[agent] % 3
        self._clear_rewards()
        self._cumulative_rewards[agent] = 0
        self._moves[agent] += 1
        self.rewards[agent] += 10 * (action + 1)
        if sum(self._moves.values()) == 2:
            self._join("c")
        is_over = self._moves == self.MOVES
        paid = [self._owed] * bool(self._owed) + [agent] * is_over
        for owed in paid:
            self.rewards[owed] += 1
            if self._moves[owed] == self.MOVES[owed]:
                (self.truncations if owed == "c" else self.terminations)[owed] = True
        self._owed = None if is_over else agent
        if self._owed == agent and self._moves[agent] < self.MOVES[agent]:
            self._pay_before_its_next_turn(agent)
        else:
            self._select()
        self._accumulate_rewards()

    def _pay_before_its_next_turn(self, agent):
        self._select()
        if agent in (self.agent_selection, getattr(self, "_skip_agent_selection", None)):
            self.rewards[agent] += 1
            self._owed = None

    def close(self):
        pass

    def render(self):
        return np.full((32, 32, 3), 20 * sum(self._moves.values()), np.uint8)


class OneStep(ParallelEnv):
    """One simultaneous move of two agents who see nothing. `pay` gives their rewards."""

    metadata = {}  # noqa: RUF012

    def __init__(self):
        self.possible_agents = ["left", "right"]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self):
        return {agent: np.zeros(1, np.float32) for agent in self.possible_agents}

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return self.observe(), {}

    def step(self, actions):
        rewards = dict(zip(self.agents, self.pay(*actions.values()), strict=True))
        ones, zeros = dict.fromkeys(self.agents, True), dict.fromkeys(self.agents, False)
        self.agents = []
        return self.observe(), rewards, ones, zeros, {}


class Sidestep(OneStep):
    """Both are paid only if left plays 0 and right plays 1, so they must know their roles."""

    def pay(self, left, right):
        return [float((left, right) == (0, 1))] * 2


class HigherWins(OneStep):
    def pay(self, left, right):
        return left - right, right - left


class Messenger(ParallelEnv):
    """The speaker sees a cue and says one of two words. The mover must then go to -0.5 or 0.5."""

    metadata = {}  # noqa: RUF012

    def __init__(self):
        self.possible_agents = ["speaker", "mover"]

    def observation_space(self, agent):
        return spaces.Box(1000, 1001, (1,)) if agent == "speaker" else spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == "speaker" else spaces.Box(-1, 1, (1,))

    def state(self):
        return np.array([self._cue, self._word], np.float32)

    def _observe(self):
        return {"speaker": np.array([1000 + self._cue], np.float32), "mover": self._word}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self.agents, self._word = list(self.possible_agents), 2
        self._cue = int(self._generator.integers(2))
        return self._observe(), {}

    def step(self, actions):
        assert all(self.action_space(agent).contains(x) for agent, x in actions.items())
        is_over, agents = self._word != 2, self.agents
        reward = -abs(actions["mover"][0] - (self._cue - 0.5)) if is_over else 0.0
        self._word, self.agents = actions["speaker"], [] if is_over else agents
        flags = dict.fromkeys(agents, is_over), dict.fromkeys(agents, False)
        return self._observe(), dict.fromkeys(agents, reward), *flags, {}


class Shifts(ParallelEnv):
    """Agent i is there for steps i to 2 * i + 2, and each step pays it 10 * (action + 1) + 1."""

    metadata = {}  # noqa: RUF012

    def __init__(self):
        self.possible_agents, self._game = [0, 1, 2], 0

    def observation_space(self, agent):
        return COUNTS

    def action_space(self, agent):
        return CHOICES

    def _observe(self, agents):
        return {i: np.array([i, self._time - i, self._game], np.float32) for i in agents}

    def reset(self, seed=None, options=None):
        self.agents, self._time, self._game = [0], 0, self._game + 1
        return self._observe(self.agents), {0: {}}

    def step(self, actions):
        assert list(actions) == self.agents
        self._time += 1
        self.agents = [i for i in self.possible_agents if i <= self._time <= 2 * i + 2]
        seen = sorted({*actions, *self.agents})
        rewards = {i: 10 * (actions[i] + 1) + 1 if i in actions else 0 for i in seen}
        terminations = {i: i not in self.agents and i != 2 for i in seen}
        truncations = {i: i not in self.agents and i == 2 for i in seen}
        return self._observe(seen), rewards, terminations, truncations, {i: {} for i in seen}


class Doubled(BaseParallelWrapper):
    def __init__(self, env, factor=2):
        super().__init__(env)
        self._factor = factor

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: self._factor * x for agent, x in rewards.items()}, *rest


def always_low(observation):
    return 0


class Placing(AECEnv):
    """Two players put one piece each on a board with no channel axis. The higher cell wins."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("first", "second")

    def observation_space(self, agent):
        return spaces.MultiDiscrete(np.full((5, 6), 3))

    def action_space(self, agent):
        return spaces.Discrete(31)  # the last one passes

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = list(self.possible_agents), "first", []
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        board = np.zeros(31, np.int64)
        board[self.moves] = [1, 2][: len(self.moves)]
        return board[:30].reshape(5, 6)

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.moves.append(action)
        self.agent_selection = self.possible_agents[len(self.moves) % 2]
        if self.moves[1:]:
            lead = np.sign(self.moves[0] - self.moves[1])
            self.rewards = {"first": lead, "second": -lead}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
