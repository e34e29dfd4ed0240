"""What the actor-critics measure about an env, for the rules that adapt to it.

`termination_rate` is the share of recent steps that terminated an episode. `informative_episodes`
counts the episodes that terminated or had varying rewards, until there are `ENOUGH_EPISODES`.
Both lie in the rules' shared state. They are measured whichever rules are in force, so that a
run that loads this one's model can use them.
"""

import numpy as np

from a3c.context import Context
from a3c.envs.spaces.actions import ActionCodec
from a3c.experience.rollout import Rollout

INITIAL_STATE = {"termination_rate": 0.0, "informative_episodes": 0.0}
ENOUGH_EPISODES = 32
_RATE_MEMORY = 10_000  # steps
_DENSE = 0.5  # share of the steps
_EPISODE_STEPS = 1000  # of a long episode, which count as one episode
_TIMEOUT_WEIGHT = 0.25  # of an episode that timed out, in an env where others terminate
_EXACT_CORRELATION = 1 - 1e-8


def measure(rollout: Rollout, steps: int, context: Context) -> None:
    """Add a rollout from each MPI rank to both measurements. `steps` is the run's count."""
    state, terminations = context.weights.rule_state, int(rollout.terminated[rollout.valid].sum())
    is_counting = state["informative_episodes"] < ENOUGH_EPISODES
    informative = _informative_episodes(rollout, terminations, context) if is_counting else 0
    ranks = context.ranks.all_gather((terminations, informative, int(rollout.valid.sum())))
    terminations, informative, size = map(sum, zip(*ranks, strict=True))
    if informative:
        state["informative_episodes"] += informative
    if ((rate := state["termination_rate"]) or terminations) and size:
        rate += (terminations / size - rate) * min(size / min(steps + size, _RATE_MEMORY), 1)
        state["termination_rate"] = max(rate, 1e-9)  # 0 means that none has ever terminated


def _informative_episodes(rollout: Rollout, terminations: int, context: Context) -> float:
    actions, size = context.task.actions, int(rollout.valid.sum())
    can_terminate = bool(context.weights.rule_state["termination_rate"])
    density = reward_density(rollout, actions)
    if density > _DENSE and actions.continuous and not (can_terminate or terminations):
        return ENOUGH_EPISODES  # continuous control with dense rewards has nothing to discover
    timeouts = max(int(rollout.truncated.sum()), size / _EPISODE_STEPS)
    return terminations + (_TIMEOUT_WEIGHT if can_terminate else 1) * min(timeouts, density * size)


def reward_density(rollout: Rollout, actions: ActionCodec) -> float:
    """The share of steps whose reward differs from the commonest one.

    It is 0 if the rewards are only a cost on the size of continuous actions, since such a cost
    says nothing about the task.
    """
    rewards = rollout.rewards[rollout.valid]
    counts = np.unique(rewards, return_counts=True)[1]
    if len(counts) < 2:
        return 0.0
    if actions.continuous:
        sizes = np.abs(actions.decode_continuous(rollout.actions[rollout.valid]))
        for cost in (sizes.sum(1), np.square(sizes).sum(1)):
            if np.ptp(cost) and np.corrcoef(cost, rewards)[0, 1] < -_EXACT_CORRELATION:
                return 0.0
    return float(1 - counts.max() / len(rewards))


def has_reward_signal(rollout: Rollout, actions: ActionCodec) -> bool:
    """Whether an episode terminated or the rewards varied."""
    return bool(rollout.terminated[rollout.valid].any() or reward_density(rollout, actions))
