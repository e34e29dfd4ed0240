"""The fastest Atari back end: it calls the emulators directly, with no Gymnasium wrapper."""

from collections.abc import Sequence

import numpy as np
from ale_py import Action, ALEInterface

from a3c.envs.backends.atari import AtariBatch
from a3c.envs.batch import EnvBatch, Outcome
from a3c.envs.factory import Backend, EnvFactory
from a3c.envs.lookup import EnvSource
from a3c.envs.task import Task
from a3c.errors import BadInput


class AleBatch(AtariBatch):
    def _start(self, seeds: Sequence[int]) -> None:
        self.emulators = [self._game.load(seed) for seed in seeds]
        self._actions = self._game.action_set(self.emulators[0])
        colour = self._format.colour
        shape = (*self.emulators[0].getScreenDims(), *([3] if colour else []))
        self._screens, self._previous = np.zeros((2, self.size, *shape), np.uint8)
        self._grab = ALEInterface.getScreenRGB if colour else ALEInterface.getScreenGrayscale

    def _restart(self, index: np.ndarray) -> list[int]:
        for i in index:
            ale = self.emulators[i]
            ale.reset_game()
            for _ in range(self._draw_noops(i)):
                ale.act(Action.NOOP)
                if ale.game_over():
                    ale.reset_game()
            self._grab(ale, self._screens[0])
            self._frames[i] = self._format.shrink(self._screens[:1])
        return [self.emulators[i].lives() for i in index]

    def _advance(self, index: np.ndarray, actions: np.ndarray, repeats: list[int]) -> Outcome:
        emulators, rewards = [self.emulators[i] for i in index.tolist()], []
        screens, previous = self._screens[: len(index)], self._previous[: len(index)]
        for row, (chosen, frames) in enumerate(zip(actions.tolist(), repeats, strict=True)):
            ale, action, reward = emulators[row], self._actions[chosen], 0
            # The emulator ignores actions after game over, so these loops need no check for it.
            pooled = min(self._game.pooled, frames)
            for _ in range(frames - pooled + 1):
                reward += ale.act(action)
            self._grab(ale, previous[row])
            for _ in range(pooled - 2):
                reward += ale.act(action)
                self._grab(ale, screens[row])
                np.maximum(previous[row], screens[row], out=previous[row])
            rewards.append(reward + (ale.act(action) if pooled > 1 else 0))
            self._grab(ale, screens[row])
        self._frames[index] = self._format.shrink(screens, previous)
        return Outcome(
            rewards,
            [ale.game_over(False) for ale in emulators],  # False excludes the frame limit
            [ale.game_truncated() for ale in emulators],
            [ale.lives() for ale in emulators],
        )

    def render(self) -> np.ndarray:
        return self.emulators[0].getScreenRGB()

    def close(self) -> None:
        self.emulators.clear()


class AleBackend(Backend):
    def suits(self, source: EnvSource) -> bool:
        return source.atari is not None

    def check(self, source: EnvSource, task: Task) -> None:
        if not task.atari:
            raise BadInput(
                f"--backend ale runs unwrapped Atari games only, unlike {source.id}; use auto"
            )

    def make(self, envs: EnvFactory, seeds: Sequence[int], render: bool) -> EnvBatch:
        return AleBatch(envs, seeds)
