"""A batch of ordinary Gymnasium envs."""

import contextlib
import copy
import reprlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from a3c.envs.backends.threads import EnvThreads
from a3c.envs.batch import EnvBatch, Info, Outcome
from a3c.envs.factory import EnvFactory
from a3c.envs.inspection import first_observation
from a3c.envs.lookup import Env
from a3c.envs.metrics import as_number
from a3c.envs.spaces.observations import MASK
from a3c.envs.wrappers import seed_spaces
from a3c.errors import BadInput, describe

Result = tuple[float, bool, bool, Info]


def checked_step(result: Any) -> tuple[Any, float, bool, bool, Info]:
    try:
        observation, reward, terminated, truncated, info = result
        reward = reward.item() if isinstance(reward, np.ndarray) else reward
        return observation, float(reward), bool(terminated), bool(truncated), dict(info or ())
    except (TypeError, ValueError):
        raise BadInput(
            "the env's step() must return (observation, reward, terminated, truncated, info) with "
            f"one number, two bools and a dict after the observation, not {reprlib.repr(result)}"
        ) from None


def _copied(info: Info) -> Info:
    copies = dict(info)
    for key, value in info.items():
        if not isinstance(value, int | float | str | np.generic):
            with contextlib.suppress(Exception):  # such as a socket
                copies[key] = copy.deepcopy(value)
    return copies


def lives_of(info: Info) -> int:
    return int(as_number(info["lives"]) or 0) if "lives" in info else 0


class GymnasiumBatch(EnvBatch):
    def __init__(
        self, envs: EnvFactory, seeds: Sequence[int], render: bool, size: int | None = None
    ) -> None:
        task = envs.task
        super().__init__(size or len(seeds), task.observations, task.actions, envs.episode_limit)
        self._masks, self._skip = task.masks, task.skip
        self._keep: Callable[[Info], Info] = _copied if envs.copies_infos else dict
        self._unused_seeds = dict(enumerate(seeds))
        self.threads = EnvThreads(len(seeds), 1 if render else envs.threads)
        self._open: dict[int, Env] = {}

        caller = threading.current_thread()

        def build(i: int) -> None:
            if threading.current_thread() is caller:
                envs.heartbeat()
            self._open[i] = envs.make_env(i, render)

        try:
            self.threads.build(build)
        except BaseException as error:
            others = bool(self._open or envs.first_index)
            with contextlib.suppress(Exception):
                self.close()
            if others and isinstance(error, Exception) and not isinstance(error, BadInput):
                raise RuntimeError(
                    f"a further instance of the env failed ({describe(error)}). If each needs a "
                    "port or a file of its own, give the env a parameter env_index; if only one "
                    "may exist, use --workers 1 --envs-per-worker 1 --eval-episodes 0"
                ) from error
            raise
        self.envs = [self._open[i] for i in range(len(seeds))]

    def _observe(
        self, i: int, observation: Any, info: Info, starts: bool, ended: bool = False
    ) -> None:
        self.observation_codec.encode(observation, self.observation, i, starts)
        if self._masks:
            self.observation[MASK][i] = self._masks.read(
                self._open.get(i), observation, info, ended
            )

    def _reset(self, index: np.ndarray) -> list[int]:
        return self.threads.map(self._reset_one, index.tolist())

    def _reset_one(self, i: int) -> int:
        if (seed := self._unused_seeds.get(i)) is not None:
            seed_spaces(self.envs[i], seed)
        observation, info = first_observation(self.envs[i], seed)
        self._unused_seeds.pop(i, None)
        self._observe(i, observation, info, starts=True)
        return lives_of(info)

    def _step(self, index: np.ndarray, actions: np.ndarray) -> Outcome:
        # Python's own ints suit every env that takes one number.
        plain = actions.ndim == 1 and not self.action_codec.continuous
        chosen = dict(zip(index.tolist(), actions.tolist() if plain else actions, strict=True))

        envs, observe, keep = self.envs, self._observe, self._keep

        def step(i: int) -> Result:
            observation, reward, over, cut, info = checked_step(envs[i].step(chosen[i]))
            observe(i, observation, info, False, over or cut)
            return reward, over, cut, keep(info) if info else info

        return self._outcome(self.threads.map(step, list(chosen)))

    @staticmethod
    def _outcome(results: list[Result]) -> Outcome:
        rewards, terminated, truncated, infos = zip(*results, strict=True)
        lives = [lives_of(info) for info in infos] if "lives" in infos[0] else None
        return Outcome(rewards, terminated, truncated, lives, infos)

    @property
    def steps_per_second(self) -> float:
        return float(self.envs[0].metadata.get("render_fps") or 30) / self._skip

    def _picture(self) -> Any:
        return self.envs[0].render()

    def render(self) -> np.ndarray:
        picture = None
        with contextlib.suppress(NotImplementedError):
            picture = self._picture()
        if not isinstance(picture, np.ndarray) or picture.ndim not in (2, 3):
            raise BadInput("the env draws no picture; give it the render_mode 'rgb_array'")
        if picture.dtype.kind == "f" and picture.max() <= 1:
            picture = 255 * picture
        picture = np.atleast_3d(picture).clip(0, 255).astype(np.uint8)
        return picture[..., :3] if picture.shape[2] >= 3 else picture[..., :1].repeat(3, axis=2)

    def close(self) -> None:
        envs, self._open = self._open, {}
        self.threads.finish(lambda i: envs[i].close(), list(envs))

    def visit(self, call: Callable[[Env], None]) -> None:
        self.threads.map(lambda i: call(self._open[i]), list(self._open))
