"""A goal env's own reward and ending for any goal, checked against its real steps."""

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

ACHIEVED, DESIRED = GOALS
_MIN_WRONG, _WRONG_SHARE = 5, 0.01  # rounding at a threshold, or a cancelled step, is no fault
_TRIAL_STEPS, _TRIAL_SECONDS = 100, 0.5


class GoalFunction:
    """An env's compute_reward or compute_terminated, called on a batch if it can take one."""

    def __init__(self, function: Callable[[Any, Any, Any], Any]) -> None:
        self._function = function
        self._batched = True
        self._checks_left = 20

    def __call__(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        together = self._together(achieved, desired, infos) if self._batched else None
        if together is not None and not self._checks_left:
            return together
        apart = np.array(
            list(map(self._function, achieved.copy(), desired.copy(), infos)), np.float32
        ).ravel()
        # A function written for one goal may take a batch and still give wrong numbers.
        self._batched = together is not None and np.allclose(together, apart, atol=1e-6)
        self._checks_left = max(self._checks_left - 1, 0)
        return apart

    def _together(
        self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
    ) -> np.ndarray | None:
        try:
            results = np.asarray(self._function(achieved.copy(), desired.copy(), infos), np.float32)
        except Exception:
            return None
        return results if results.shape == (len(achieved),) else None


class Goals:
    """Takes goals as a network does, and hands them to the env in its own shape and type."""

    def __init__(self, task: Task, env: Any, clip_rewards: bool = False) -> None:
        self._codec, self._clip_rewards = task.observations, clip_rewards
        space = env.single_observation_space if task.vector_size else env.observation_space
        self._dtypes = {key: space[key].dtype for key in GOALS}
        reward, terminated = (_method(env, x) for x in ("compute_reward", "compute_terminated"))
        if not reward:
            raise _no_reward()
        self._reward, self._terminated = reward, terminated

    def rewards(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        try:
            rewards = self._reward(*self._own(achieved, desired), infos)
        except NotImplementedError:
            raise _no_reward() from None
        return rewards.clip(-1, 1) if self._clip_rewards else rewards

    def terminated(
        self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
    ) -> np.ndarray | None:
        """None if the env cannot tell. GoalEnv has the method, but may leave it empty."""
        if self._terminated:
            with contextlib.suppress(NotImplementedError):
                flags = self._terminated(*self._own(achieved, desired), infos)
                if not np.isnan(flags).any():
                    return flags
        self._terminated = None
        return None

    def check(
        self, before: Observation, after: Observation, infos: np.ndarray, rewards: np.ndarray
    ) -> None:
        """Real steps must earn what compute_reward says, or relabelled ones teach another task."""
        wrong = np.ones(len(rewards), bool)
        for seen in (after, before):  # an env may set a new goal within a step
            computed = self.rewards(after[ACHIEVED], seen[DESIRED], infos)
            wrong &= ~np.isclose(computed, rewards, rtol=1e-3, atol=1e-5)
        # A small buffer gives one step many times over.
        distinct = len({id(info) for info in infos[wrong]})
        if distinct >= _MIN_WRONG and wrong.mean() > _WRONG_SHARE:
            i = wrong.argmax()
            raise BadInput(
                f"the env's compute_reward disagrees with step() on {wrong.mean():.0%} of "
                f"{len(wrong)} steps, such as {computed[i]:g} for {rewards[i]:g}, so --her would "
                "learn wrong rewards; make the reward follow from the observed goals and the info "
                "alone, with no wrapper that changes goals or rewards, or drop --her"
            )

    def _own(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._decode(achieved, ACHIEVED), self._decode(desired, DESIRED)

    def _decode(self, columns: np.ndarray, key: str) -> np.ndarray:
        leaf = self._codec.leaf(key)
        if (space := leaf.description)["kind"] == "discrete":
            one_hots = np.split(columns, np.cumsum(space["sizes"])[:-1], axis=1)
            columns = np.stack([x.argmax(1) for x in one_hots], 1) + space["start"]
        return columns.reshape(-1, *leaf.shape).astype(self._dtypes[key], copy=False)


def _method(env: Any, name: str) -> GoalFunction | None:
    return next((GoalFunction(getattr(x, name)) for x in layers(env) if hasattr(x, name)), None)


def _no_reward() -> BadInput:
    return BadInput("--her needs the env's compute_reward(achieved, desired, info); add it")


def try_goals(envs: EnvFactory) -> None:
    """Refuse at once what some random steps can show. The buffer checks again as it fills."""
    with contextlib.closing(replace(envs, backend=BACKENDS["gymnasium"])([0])) as batch:
        assert isinstance(batch, GymnasiumBatch)
        goals = Goals(envs.task, batch.envs[0])
        try:
            steps = _random_steps(batch)
        except BadInput:
            raise
        except Exception:  # it may be a passing fault; a worker reports it with its traceback
            return
        if steps:
            before, after, infos, rewards = zip(*steps, strict=True)
            pair = (
                {key: np.stack([x[key] for x in xs]) for key in GOALS} for xs in (before, after)
            )
            goals.check(next(pair), next(pair), np.array(infos, object), np.array(rewards))


def _random_steps(batch: GymnasiumBatch) -> list[tuple[Observation, Observation, Any, float]]:
    random, codec, steps = np.random.default_rng(0), batch.action_codec, []
    deadline = time.monotonic() + _TRIAL_SECONDS

    def goals() -> Observation:
        return {key: batch.observation[key][0].copy() for key in GOALS}

    batch.reset()
    for _ in range(_TRIAL_STEPS):
        if codec.continuous:
            actions = random.uniform(-1, 1, (batch.size, codec.width))
        else:
            draws = random.random((batch.size, codec.sizes[0])) + batch.observation.get(MASK, 0)
            actions = draws.argmax(1, keepdims=True)
        before, step = goals(), batch.step(actions)
        if step.infos and not step.faults and not (step.idle is not None and step.idle[0]):
            steps.append(
                (before, step.final_observations.get(0) or goals(), step.infos[0], step.rewards[0])
            )
        if time.monotonic() > deadline:
            break
    return steps
