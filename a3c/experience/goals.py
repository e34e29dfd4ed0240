"""Rewards and terminations for relabelled goals (HER), from the env's own methods."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from a3c.envs.backends import BACKENDS
from a3c.envs.backends.single import GymnasiumBatch
from a3c.envs.factory import EnvFactory
from a3c.envs.spaces.observations import GOALS, MASK, Observation
from a3c.envs.task import Task
from a3c.envs.wrappers import layers
from a3c.errors import BadInput
from a3c.experience.demonstration_files import stacked
from a3c.experience.recorder import decode_leaf

ACHIEVED, DESIRED = GOALS
# A few rewards may disagree, through rounding at a threshold or a step that returned NaN.
_MIN_WRONG, _WRONG_SHARE = 5, 0.01
_TRIAL_STEPS, _TRIAL_SECONDS = 100, 0.5
_NO_REWARD = "--her needs the env's compute_reward(achieved, desired, info); add it"


class GoalFunction:
    """An env's compute_reward or compute_terminated, for a batch of goals.

    A function written for one goal may accept a batch and return wrong numbers. So the first
    calls are made both ways, and batches are used only if the results agree.
    """

    def __init__(self, function: Callable[[Any, Any, Any], Any]) -> None:
        self._function = function
        self._takes_batches = True
        self._checks_left = 20

    def __call__(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        """Return float32 [batch], given goals of [batch, ...] and an array of info dicts."""
        batched = None
        if self._takes_batches:
            with contextlib.suppress(Exception):
                results = self._function(achieved.copy(), desired.copy(), infos)
                if np.shape(results) == (len(achieved),):
                    batched = np.asarray(results, np.float32)
        if batched is not None and not self._checks_left:
            return batched
        results = list(map(self._function, achieved.copy(), desired.copy(), infos))
        one_by_one = np.array(results, np.float32).ravel()
        self._takes_batches = batched is not None and np.allclose(batched, one_by_one, atol=1e-6)
        self._checks_left = max(self._checks_left - 1, 0)
        return one_by_one


class Goals:
    """Calls a goal env's methods on encoded goals, after restoring their shape and dtype."""

    def __init__(self, task: Task, env: Any, clip_rewards: bool = False) -> None:
        self._codec, self._clip_rewards = task.observations, clip_rewards
        space = env.single_observation_space if task.vector_size else env.observation_space
        self._dtypes = {key: space[key].dtype for key in GOALS}
        reward, terminated = (_method(env, x) for x in ("compute_reward", "compute_terminated"))
        if not reward:
            raise BadInput(_NO_REWARD)
        self._reward, self._terminated = reward, terminated

    def rewards(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        """Return the reward of each step under these goals, [batch]."""
        try:
            rewards = self._reward(*self._decode(achieved, desired), infos)
        except NotImplementedError:
            raise BadInput(_NO_REWARD) from None
        return rewards.clip(-1, 1) if self._clip_rewards else rewards

    def terminated(
        self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
    ) -> np.ndarray | None:
        """Return which steps terminate, or None if compute_terminated is missing or empty."""
        if self._terminated:
            with contextlib.suppress(NotImplementedError):
                flags = self._terminated(*self._decode(achieved, desired), infos)
                if not np.isnan(flags).any():
                    return flags
        self._terminated = None
        return None

    def check(
        self, before: Observation, after: Observation, infos: np.ndarray, rewards: np.ndarray
    ) -> None:
        """Raise `BadInput` unless compute_reward reproduces the `rewards` of real steps.

        If it does not, relabelled steps would teach a different task.
        """
        wrong = np.ones(len(rewards), bool)
        for seen in (after, before):  # an env may set a new goal within a step
            computed = self.rewards(after[ACHIEVED], seen[DESIRED], infos)
            wrong &= ~np.isclose(computed, rewards, rtol=1e-3, atol=1e-5)
        # A batch from a small buffer repeats steps, so count the distinct ones.
        distinct = len({id(info) for info in infos[wrong]})
        if distinct >= _MIN_WRONG and wrong.mean() > _WRONG_SHARE:
            i = wrong.argmax()
            raise BadInput(
                f"the env's compute_reward disagrees with step() on {wrong.mean():.0%} of "
                f"{len(wrong)} steps, such as {computed[i]:g} for {rewards[i]:g}, so --her would "
                "learn wrong rewards; make the reward follow from the observed goals and the info "
                "alone, with no wrapper that changes goals or rewards, or drop --her"
            )

    def _decode(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        achieved, desired = (
            decode_leaf(self._codec.leaf(key), rows).astype(self._dtypes[key], copy=False)
            for key, rows in zip(GOALS, (achieved, desired), strict=True)
        )
        return achieved, desired


def _method(env: Any, name: str) -> GoalFunction | None:
    return next((GoalFunction(getattr(x, name)) for x in layers(env) if hasattr(x, name)), None)


def try_goals(envs: EnvFactory) -> None:
    """Check compute_reward on a few random steps before training. The buffer checks it later."""
    with contextlib.closing(replace(envs, backend=BACKENDS["gymnasium"])([0])) as batch:
        assert isinstance(batch, GymnasiumBatch)
        goals = Goals(envs.task, batch.envs[0])
        try:
            steps = _random_steps(batch)
        except BadInput:
            raise
        except Exception:  # it may be transient; if not, a worker reports it with a traceback
            return
        if steps:
            before, after, infos, rewards = zip(*steps, strict=True)
            goals.check(stacked(before), stacked(after), np.array(infos, object), np.array(rewards))


def _random_steps(batch: GymnasiumBatch) -> list[tuple[Observation, Observation, Any, float]]:
    """Return the first env's goals before and after each step, with its info and reward."""
    random, codec, steps = np.random.default_rng(0), batch.action_codec, []
    deadline = time.monotonic() + _TRIAL_SECONDS

    def goals(final: Observation | None = None) -> Observation:
        return {key: (final[key] if final else batch.observation[key][0]).copy() for key in GOALS}

    batch.reset()
    for _ in range(_TRIAL_STEPS):
        if codec.continuous:
            actions = random.uniform(-1, 1, (batch.size, codec.width))
        else:
            draws = random.random((batch.size, codec.sizes[0])) + batch.observation.get(MASK, 0)
            actions = draws.argmax(1, keepdims=True)
        before, step = goals(), batch.step(actions)
        if step.infos and not step.faults and not (step.idle is not None and step.idle[0]):
            after = goals(step.final_observations.get(0))
            steps.append((before, after, step.infos[0], step.rewards[0]))
        if time.monotonic() > deadline:
            break
    return steps
