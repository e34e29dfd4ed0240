"""What the actor-critics adapt to the env at hand: the policy's step, the horizons and the noise.

Each rule follows something that the run measures. What is slow to measure lies in the network's
`adaptation`, so all processes share it and a model file keeps it.
"""

import math
from typing import Any

from torch import Tensor

from a3c.algorithms.base import Context, Metrics
from a3c.algorithms.search import Curiosity, Rarity, reward_density
from a3c.config.settings import ActorCriticSettings
from a3c.experience.rollout import Rollout
from a3c.policy.noise import HeldNoise

# The settings that turn the rules on, with those that suit them.
RECIPE: dict[str, Any] = {
    "whiten": True,
    "layer_norm": True,
    "decay_steps": 200_000,
    "barrier_coef": 0.1,
    "adaptive_gamma": True,
    "correlated_noise": True,
}
NO_RULES: dict[str, Any] = {
    "max_kl": None,
    "barrier_coef": 0,
    "adaptive_gamma": False,
    "correlated_noise": False,
}
# For every game.
ATARI: dict[str, Any] = NO_RULES | {
    "envs_per_worker": 32,  # a call to the network costs as much as a dozen more rows
    "adaptive_gamma": True,
    "gae_lambda": 0.92,
    "frame_differences": True,  # or bricks that seldom fall outweigh Breakout's ball
    "bfloat16": True,
    "entropy_coef": 0.015,
    "value_coef": 3.0,  # the critic's small errors share a network with standardised advantages
    "min_value_std": 1,  # games that pay at every step are scaled down; none is scaled up
    "eval_temperature": 0.3,  # the stray actions that training needs would lose points
}

_MIN_SHARE = 0.01  # of the learning rate
_FIRST_SHARES = 0.6  # of all the learners together
_PACE_STEPS = 5000  # in which that share can change e-fold
_SPREAD_RATE = 2.0  # one weight sets an action's spread, where many move its mean
_MIN_HORIZON, _MAX_HORIZON = 40, 200  # steps
_STEPS_FOR_ONE_MORE = 4000  # in a game's horizon
_MIN_TRACE = 3  # steps
_RECENT_ROLLOUTS = 20
_RECENT_STEPS = 10_000
_SEARCH_EPISODES = 32
_DOUBT = 0.05
_DENSE = 0.5  # of the steps
_LONG_EPISODE = 1000  # steps that tell as much as an episode
_SPREAD_STEPS = 50_000  # the spread's floor is its first value over the root of 1 + steps / this
_SEARCH_EXPONENT, _CONTROL_EXPONENT = 1.5, 3.0


class Adaptation:
    def __init__(self, settings: ActorCriticSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._own: Any = context.weights.network.adaptation
        self._curiosity = Curiosity(context.task.observations, context.weights.network.normalizer)
        self._rarity = Rarity(context.task.observations)
        # Some goals need one choice again and again, and others a new one at each step.
        self._choice_noise = HeldNoise(context.seed, share=0.5)
        self._real_noise = HeldNoise(context.seed)
        network: Any = context.weights.shared_part("")
        self._shared, self._log_std = network.adaptation, network.log_std
        self._first_log_std = None if self._log_std is None else self._log_std.detach().clone()
        self._unmeasured = 0  # steps since the last KL
        self._explained = 0.0  # the critic's share of the variance of recent targets
        self.rates: Tensor | None = None  # of each weight, as shares of the schedule's
        if settings.max_kl and context.learns:
            vector = context.optimizer.weight_vector
            self._critic = vector(lambda name: name.startswith("critic"))
            self._policy = 1 - self._critic + (_SPREAD_RATE - 1) * vector("log_std".__eq__)
            # Many write before the first KL, and a gait may be lost. Later, the KL has set it.
            if context.is_crowded and not context.weights.version:
                self._shared.policy_share.clamp_(max=_FIRST_SHARES / context.learners)
            self._set_rates()

    @property
    def gamma(self) -> float:
        """It looks as far ahead as episodes last, since an outcome often comes at the end.

        An env that only ever runs out of time has none, and a short horizon learns sooner there.
        """
        if not self._settings.adaptive_gamma:
            return self._settings.gamma
        horizon = 1 / (float(self._own.termination_rate) or 1.0)
        if self._context.task.atari:  # near rewards teach it to see, and far ones then to plan
            grown = _MIN_HORIZON + self._context.optimizer.steps / _STEPS_FOR_ONE_MORE
            horizon = min(horizon, grown)
        return 1 - 1 / min(max(horizon, _MIN_HORIZON), _MAX_HORIZON)

    @property
    def gae_lambda(self) -> float:
        """Where the critic can explain little, later rewards are mostly luck: traces are short."""
        most = self._settings.gae_lambda
        if not self._settings.adaptive_lambda:
            return most
        longest = 1 / max(1 - most, 1 / _MAX_HORIZON)
        trace = _MIN_TRACE + (longest - _MIN_TRACE) * max(self._explained, 0)
        return min(1 - 1 / trace, most)

    def follow_critic(self, explained_variance: float) -> None:
        if math.isfinite(explained_variance):
            self._explained += (explained_variance - self._explained) / _RECENT_ROLLOUTS

    @property
    def _is_searching(self) -> bool:
        return float(self._own.telling_episodes) < _SEARCH_EPISODES

    @property
    def _is_curious(self) -> bool:
        """A find just before the limit is of no use, and the known rewards are."""
        return bool(self._own.is_curious) and not self._context.optimizer.is_near_the_end

    def noise(self, fresh: Tensor, continuous: bool) -> Tensor:
        """Held for long until episodes have shown what pays; afterwards briefly, if continuous."""
        if not self._settings.correlated_noise:
            return fresh
        usual = _CONTROL_EXPONENT if continuous else None
        exponent = _SEARCH_EXPONENT if self._is_searching else usual
        return (self._real_noise if continuous else self._choice_noise).follow(fresh, exponent)

    def with_bonus(self, rollout: Rollout) -> Rollout:
        """The rollout to learn from. Until episodes have shown what pays, rare sights do."""
        wanted = self._settings.correlated_noise and self._is_searching and self._is_curious
        return self._rarity.rewarded(rollout) if wanted and self._rarity.is_possible else rollout

    def guide(self, rollout: Rollout, advantages: Tensor) -> Tensor:
        """What the policy learns from. Between rare finds, advantages are the critic's errors."""
        if not (self._settings.correlated_noise and self._is_searching):
            return advantages
        if rollout.terminated.any() or reward_density(rollout, self._context.task.actions):
            return advantages
        if self._curiosity.is_possible and self._is_curious:
            return self._curiosity.advantages(rollout, advantages.device)
        # Before the first find there is nothing to lose, and a policy that drifts explores.
        return advantages * _DOUBT if self._own.telling_episodes else advantages

    def _telling_episodes(self, rollout: Rollout, terminations: int) -> float:
        actions, can_end = self._context.task.actions, bool(self._shared.termination_rate)
        density = reward_density(rollout, actions)
        if density > _DENSE and actions.continuous and not (can_end or terminations):
            return _SEARCH_EPISODES  # there is nothing to find, and wild noise upsets a body
        # Where episodes can end in an outcome, one that runs out of time tells little.
        worth = bool(density) * (0.25 if can_end else 1)
        episodes = max(int(rollout.truncated.sum()), rollout.rewards.size / _LONG_EPISODE)
        return terminations + worth * min(episodes, density * rollout.rewards.size)

    def follow(self, rollout: Rollout, steps: int, kl: float | None) -> Metrics:
        """`kl` is how far learning from the rollout moved the policy, if that was measured."""
        terminations = int(rollout.terminated.sum())
        size, shared = rollout.rewards.size, self._shared
        telling = self._telling_episodes(rollout, terminations) if self._is_searching else 0
        self._unmeasured += size
        ranks = self._context.ranks.all_gather((terminations, telling, size, kl or 0.0))
        ends, episodes, size, total_kl = map(sum, zip(*ranks, strict=True))
        if episodes and float(shared.telling_episodes) < _SEARCH_EPISODES:
            shared.telling_episodes += episodes
        if (rate := float(shared.termination_rate)) or ends:
            rate += (ends / size - rate) * min(size / min(steps + size, _RECENT_STEPS), 1)
            shared.termination_rate.fill_(max(rate, 1e-9))
        if kl is not None:
            self._pace(total_kl / len(ranks))
            self._unmeasured = 0
        if self._settings.correlated_noise and self._first_log_std is not None:
            self._bound_spread(self._first_log_std, steps)
        metrics = {"gamma": self.gamma} if self._settings.adaptive_gamma else {}
        if self._settings.adaptive_lambda:
            metrics["gae_lambda"] = self.gae_lambda
        if self.rates is not None:
            metrics["policy_lr"] = self._set_rates() * self._context.optimizer.lr
        return metrics

    def protect(self) -> None:
        """Whatever learns next begins with the smallest steps under --max-kl, and no curiosity."""
        self._shared.is_curious.zero_()
        self._shared.policy_share.fill_(_MIN_SHARE)

    def _bound_spread(self, at_start: Tensor, steps: int) -> None:
        first = math.log(self._settings.initial_std)
        if self._shared.termination_rate or self._is_searching:
            # A cost on actions would end the noise before it has found anything. A loaded
            # model's smaller spread stays.
            floor = first - 0.5 * math.log1p(steps / _SPREAD_STEPS)
            self._log_std.data.clamp_(min=at_start.clamp(max=floor))
        else:  # no reset follows a mishap here, so a wild policy learns mostly how to lie fallen
            self._log_std.data.clamp_(max=first - math.log(2))

    def _pace(self, kl: float) -> None:
        """Lowers the policy's rate while its KL is over the limit, and raises it while under."""
        if not self._settings.max_kl or math.isnan(kl):
            return
        limit = self._settings.max_kl * self._context.optimizer.decay
        gain = min(self._unmeasured / _PACE_STEPS, 0.3)
        share = float(self._shared.policy_share) * math.exp(gain * max(1 - kl / limit, -1))
        self._shared.policy_share.fill_(min(max(share, _MIN_SHARE), 1))

    def _set_rates(self) -> float:
        share = float(self._shared.policy_share)
        self.rates = self._critic.add(self._policy, alpha=share)
        return share
