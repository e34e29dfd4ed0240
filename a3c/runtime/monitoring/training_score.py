"""The score of the training episodes, as it is shown and logged while the run goes on."""

import math
from collections import deque

from a3c.config.learning import RolloutSettings
from a3c.envs.batch import Episode
from a3c.experience.episodes import Score
from a3c.experience.report import RECENT_EPISODES, Report


class TrainingScore:
    """The mean over the last 20 episodes, brought up to date where they began long ago.

    When many envs play long episodes, most of a finished episode was played by a much older policy.
    The reward per step of the latest steps, times the episode length, follows the present one. That
    needs the envs to be spread over all stages of an episode, so that episodes end at an even rate.
    """

    def __init__(self, rollouts: RolloutSettings, workers: int, has_agents: bool = False) -> None:
        # With several agents, a reward per step times a game's length is not its return.
        self._envs = 0 if has_agents else workers * rollouts.envs_per_worker
        self._rollout_steps = rollouts.num_steps * rollouts.envs_per_worker
        self.recent: deque[Episode] = deque(maxlen=RECENT_EPISODES)
        self.tested: list[float] = []  # the returns of the latest test
        self._length = math.inf
        self._steps = self._rewards = self._ends = 0.0  # sums over about ten episodes' steps

    def add(self, report: Report) -> None:
        if report.recent:
            self.recent += report.recent
            self._length = sum(x.length for x in self.recent) / len(self.recent)
        steps = report.counts["reward_per_step"] * self._rollout_steps
        rewards = report.sums.get("reward_per_step", 0) * self._rollout_steps
        kept = math.exp(-steps / (10 * self._length))
        self._steps, self._rewards = kept * self._steps + steps, kept * self._rewards + rewards
        self._ends = kept * self._ends + report.ended

    def score(self, steps: int) -> Score:
        """Return the score after the run's `steps`, under the names of a test row's fields."""
        if not (count := len(self.recent)):
            return {}
        returns, lengths, successes, *_ = zip(*self.recent, strict=True)
        reward, length = sum(returns) / count, self._length
        is_outdated = self._envs > RECENT_EPISODES and self._envs * length > 0.1 * steps
        lengths_vary = len(set(lengths)) > count / 2
        # The last condition says that episodes end at about the rate that their length implies.
        if is_outdated and lengths_vary and 0.5 < self._ends * length / self._steps < 2:
            seen = [*returns, *self.tested]
            reward = min(max(self._rewards / self._steps * length, min(seen)), max(seen))
        score = {"reward_mean": reward, "length_mean": length}
        rate = successes.count(True) / count
        return score if set(successes) == {None} else score | {"success_rate": rate}
