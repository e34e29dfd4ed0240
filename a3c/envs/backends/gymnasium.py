"""The plain path: Gymnasium envs, stepped one after another."""

import contextlib
import reprlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from a3c.envs.actions import ActionCodec
from a3c.envs.atari import AtariBatch
from a3c.envs.batch import EnvBatch, Info, Outcome
from a3c.envs.factory import Backend, EnvFactory
from a3c.envs.lookup import Env, EnvSource
from a3c.envs.masks import MaskReader
from a3c.envs.metrics import as_number
from a3c.envs.spaces import MASK, ObservationCodec
from a3c.envs.task import Task, first_observation
from a3c.errors import BadInput


def _checked(result: Any) -> tuple[Any, float, bool, bool, Info]:
    try:
        observation, reward, terminated, truncated, info = result
        reward = reward.item() if isinstance(reward, np.ndarray) else reward
        return observation, float(reward), bool(terminated), bool(truncated), dict(info or ())
    except (TypeError, ValueError):
        raise BadInput(
            "the env's step() must return (observation, reward, terminated, truncated, info) with "
            f"one number, two bools and a dict after the observation, not {reprlib.repr(result)}"
        ) from None


def _lives(info: Info) -> int:
    return int(as_number(info["lives"]) or 0) if "lives" in info else 0


class GymnasiumBatch(EnvBatch):
    def __init__(
        self,
        make: Callable[[], Env],
        seeds: Sequence[int],
        observations: ObservationCodec,
        actions: ActionCodec,
        max_length: int,
        masks: MaskReader | None = None,
    ) -> None:
        super().__init__(len(seeds), observations, actions, max_length)
        self._masks = masks
        self.envs = [make() for _ in seeds]
        self._unused_seeds = dict(enumerate(seeds))

    def _reset(self, index: np.ndarray) -> list[int]:
        lives = []
        for i in index.tolist():
            observation, info = first_observation(self.envs[i], self._unused_seeds.pop(i, None))
            self.observation_codec.encode(observation, self.observation, i)
            if self._masks:
                self.observation[MASK][i] = self._masks.read(self.envs[i], observation, info)
            lives.append(_lives(info))
        return lives

    def _step(self, index: np.ndarray, actions: np.ndarray) -> Outcome:
        results = []
        # Python's own ints suit every env that takes one number.
        plain = actions.ndim == 1 and not self.action_codec.continuous
        for i, action in zip(index.tolist(), actions.tolist() if plain else actions, strict=True):
            observation, reward, over, cut, info = _checked(self.envs[i].step(action))
            self.observation_codec.encode(observation, self.observation, i)
            if self._masks:
                mask = self._masks.read(self.envs[i], observation, info, over or cut)
                self.observation[MASK][i] = mask
            results.append((reward, over, cut, info))
        rewards, terminated, truncated, infos = zip(*results, strict=True)
        lives = [_lives(info) for info in infos] if "lives" in infos[0] else None
        return Outcome(rewards, terminated, truncated, lives, infos)

    @property
    def steps_per_second(self) -> float:
        return float(self.envs[0].metadata.get("render_fps") or 30)

    def render(self) -> np.ndarray:
        picture = None
        with contextlib.suppress(NotImplementedError):
            picture = self.envs[0].render()
        if not isinstance(picture, np.ndarray) or picture.ndim not in (2, 3):
            raise BadInput("the env draws no picture; give it the render_mode 'rgb_array'")
        if picture.dtype.kind == "f" and picture.max() <= 1:
            picture = 255 * picture
        picture = np.atleast_3d(picture).clip(0, 255).astype(np.uint8)
        return picture[..., :3] if picture.shape[2] >= 3 else picture[..., :1].repeat(3, axis=2)

    def close(self) -> None:
        for env in self.envs:
            env.close()


class GymnasiumAtariBatch(AtariBatch):
    """Atari through Gymnasium's env, one frame a call. The fast path is tested against it."""

    def _start(self, seeds: Sequence[int]) -> None:
        game = self._game
        self.envs = [
            gymnasium.make(
                "ALE/Pong-v5",  # any game's registration serves: every keyword is replaced
                game=game.rom,
                frameskip=1,
                repeat_action_probability=game.sticky,
                full_action_space=game.full_action_space,
                mode=game.mode,
                difficulty=game.difficulty,
                max_num_frames_per_episode=game.max_frames,
                obs_type="rgb" if self._format.colour else "grayscale",
                render_mode="rgb_array",
                disable_env_checker=True,
            )
            for _ in seeds
        ]
        self._unused_seeds = dict(enumerate(seeds))

    def _restart(self, index: np.ndarray) -> list[int]:
        lives = []
        for i in index.tolist():
            env = self.envs[i]
            screen, info = env.reset(seed=self._unused_seeds.pop(i, None))
            for _ in range(self._idle_frames(i)):
                screen, _, over, cut, info = env.step(0)
                if over or cut:
                    screen, info = env.reset()
            self._frames[i] = self._format.shrink(screen[None])
            lives.append(info["lives"])
        return lives

    def _advance(self, index: np.ndarray, actions: np.ndarray, repeats: list[int]) -> Outcome:
        rewards, over, cut, lives = [], [], [], []
        for i, action, frames in zip(index, actions, repeats, strict=True):
            results = [self.envs[i].step(action) for _ in range(frames)]
            screen, _, terminated, truncated, info = results[-1]
            previous = results[-2][0][None] if frames > 1 else None
            self._frames[i] = self._format.shrink(screen[None], previous)
            rewards.append(sum(float(result[1]) for result in results))
            over.append(terminated)
            cut.append(truncated)
            lives.append(info["lives"])
        return Outcome(rewards, over, cut, lives)

    def render(self) -> np.ndarray:
        return np.asarray(self.envs[0].render())

    def close(self) -> None:
        for env in self.envs:
            env.close()


class GymnasiumBackend(Backend):
    keeps_info = True

    def suits(self, source: EnvSource) -> bool:
        return True

    def check(self, source: EnvSource, task: Task) -> None:
        """It runs every env."""

    def make(self, envs: EnvFactory, seeds: Sequence[int], render: bool) -> EnvBatch:
        task, source = envs.task, envs.source
        common = seeds, task.observations, task.actions, envs.episode_limit
        if task.game and task.frames:
            return GymnasiumAtariBatch(task.game, task.frames, *common)
        make = partial(source.make_checked, render=True) if render else source.make
        return GymnasiumBatch(make, *common, task.masks)
