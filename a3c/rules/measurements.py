"""What the algorithms measure about an env, for the rules that adapt to it.

The measurements lie in the rules' shared state. They are made whichever rules are in force, so
that a run that loads this one's model can use them.

- `mean_reward` and `termination_rate` are means over about the last `_MEMORY` steps.
- `timeout_rate` has a longer memory, since all the envs may time out together.
- `informative_episodes` counts the episodes that terminated with a reward or had varying
  rewards, until there are `ENOUGH_EPISODES`.
- `lowest_reward` and `highest_reward` are those of the whole run.
- `episode_length` is 0 until an episode has ended, and -1 once two have differed in length.
"""

import numpy as np

from a3c.context import Context
from a3c.envs.spaces.actions import ActionCodec
from a3c.experience.rollout import Rollout
from a3c.policy.normalizer import RECENT_SHARE
from a3c.rules.inputs import RecentStatistics

_NAMES = (
    *("measured_steps", "mean_reward", "termination_rate", "timeout_rate", "informative_episodes"),
    *("lowest_reward", "highest_reward", "episode_length"),
)
_VARIES = -1
INITIAL_STATE = dict.fromkeys(_NAMES, 0.0)
ENOUGH_EPISODES = 32
_MEMORY, _TIMEOUT_MEMORY = 10_000, 100_000  # steps
_DENSE = 0.5  # share of the steps
_EPISODE_STEPS = 1000  # of a long episode, which count as one episode
_TIMEOUT_WEIGHT = 0.25  # of an episode that timed out, in an env where others terminate
_EXACT_CORRELATION = 1 - 1e-8


def measure(rollout: Rollout, context: Context) -> None:
    """Add a rollout from each MPI rank to the measurements."""
    state, valid = context.weights.rule_state, rollout.valid
    arrays = valid, rollout.rewards, rollout.terminated, rollout.truncated & rollout.ended
    own = [float(x.sum(dtype=np.float64, where=valid)) for x in arrays]
    is_counting = context.estimator and state["informative_episodes"] < ENOUGH_EPISODES
    own.append(_informative_episodes(rollout, own[2], context) if is_counting else 0)
    sums, extremes, lengths = zip(
        *context.ranks.all_gather((own, _extremes(rollout), _lengths(rollout, context))),
        strict=True,
    )
    size, rewards, terminations, timeouts, informative = map(sum, zip(*sums, strict=True))
    if not size:
        return
    seen = [x for pair in extremes for x in pair]
    seen += [state["lowest_reward"], state["highest_reward"]] * bool(state["measured_steps"])
    state["lowest_reward"], state["highest_reward"] = min(seen), max(seen)
    if distinct := {state["episode_length"]}.union(*lengths) - {0}:
        state["episode_length"] = _VARIES if len(distinct) > 1 else distinct.pop()
    state["measured_steps"] += size
    weight = weight_of(size, _MEMORY, context)
    state["mean_reward"] += weight * (rewards / size - state["mean_reward"])
    slow_weight = min(size / min(state["measured_steps"], _TIMEOUT_MEMORY), 1)
    state["timeout_rate"] += slow_weight * (timeouts / size - state["timeout_rate"])
    if (rate := state["termination_rate"]) or terminations:
        # A rate of 0 means that no episode has ever terminated.
        state["termination_rate"] = max(rate + weight * (terminations / size - rate), 1e-9)
    if informative:
        state["informative_episodes"] += informative


def _extremes(rollout: Rollout) -> tuple[float, ...]:
    rewards = rollout.rewards[rollout.valid]
    return (float(rewards.min()), float(rewards.max())) if rewards.size else ()


def _lengths(rollout: Rollout, context: Context) -> set[int]:
    """The lengths of the episodes that ended. An end with no length, as of a life, `_VARIES`."""
    if context.weights.rule_state["episode_length"] == _VARIES:
        return set()
    lengths = rollout.episode_lengths[(rollout.terminated | rollout.ended) & rollout.valid]
    return {length or _VARIES for length in lengths.tolist()}


def ends_early(context: Context) -> bool:
    """Whether episodes terminate, and not all at the same step."""
    state = context.weights.rule_state
    return bool(state["termination_rate"] and state["episode_length"] == _VARIES)


def idle_offset(context: Context) -> float:
    """A large part of every reward that no policy can earn more or less of, or else 0.

    That is the reward nearest to 0, if it exceeds the rewards' range and if every episode has
    terminated at the same step. The critic would have to learn it times the steps that are left,
    and its errors in that would drown the differences between actions.
    """
    state = context.weights.rule_state
    low, high = state["lowest_reward"], state["highest_reward"]
    nearest = min(max(low, 0), high)
    is_fixed = state["termination_rate"] and state["episode_length"] > 0
    return float(nearest) if is_fixed and 0 < high - low < abs(nearest) else 0.0


def weight_of(size: float, memory: float, context: Context) -> float:
    """The weight of `size` new steps in a running mean that remembers at most `memory` steps."""
    share = RECENT_SHARE if RecentStatistics.name in context.rules else 1
    return min(size / min(share * context.weights.rule_state["measured_steps"], memory), 1)


def _informative_episodes(rollout: Rollout, terminations: float, context: Context) -> float:
    actions, size = context.task.actions, int(rollout.valid.sum())
    can_terminate = bool(context.weights.rule_state["termination_rate"])
    density = reward_density(rollout, actions)
    if density > _DENSE and actions.continuous and not (can_terminate or terminations):
        return ENOUGH_EPISODES  # continuous control with dense rewards has nothing to discover
    timeouts = max(int(rollout.truncated.sum()), size / _EPISODE_STEPS)
    # A termination tells nothing while every reward is 0, as when a maze has pits.
    terminations = min(terminations, int(np.count_nonzero(rollout.rewards[rollout.valid])))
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
