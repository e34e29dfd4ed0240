"""The fast Atari path: emulators driven directly, with no wrapper and no spare copy."""

from collections.abc import Sequence

import numpy as np
from ale_py import Action, ALEInterface

from a3c.envs.atari import AtariBatch
from a3c.envs.batch import Outcome


class AleBatch(AtariBatch):
    def _start(self, seeds: Sequence[int]) -> None:
        self.emulators = [self._game.load(seed) for seed in seeds]
        self._actions = self._game.action_set(self.emulators[0])
        colour = self._format.colour
        shape = (*self.emulators[0].getScreenDims(), *([3] if colour else []))
        self._screen, self._previous = np.zeros((2, *shape), np.uint8)
        self._grab = ALEInterface.getScreenRGB if colour else ALEInterface.getScreenGrayscale

    def _restart(self, index: np.ndarray) -> list[int]:
        for i in index:
            ale = self.emulators[i]
            ale.reset_game()
            for _ in range(self._idle_frames(i)):
                ale.act(Action.NOOP)
                if ale.game_over():
                    ale.reset_game()
            self._grab(ale, self._screen)
            self._frames[i] = self._format.shrink(self._screen)
        return [self.emulators[i].lives() for i in index]

    def _advance(self, index: np.ndarray, actions: np.ndarray, repeats: list[int]) -> Outcome:
        rewards, over, cut, lives = [], [], [], []
        for i, choice, frames in zip(index.tolist(), actions.tolist(), repeats, strict=True):
            ale, action, reward = self.emulators[i], self._actions[choice], 0
            # A finished game ignores actions, so the loop need not watch for its end.
            for _ in range(frames - 1):
                reward += ale.act(action)
            self._grab(ale, self._previous)
            reward += ale.act(action)
            self._grab(ale, self._screen)
            previous = self._previous if frames > 1 else None
            self._frames[i] = self._format.shrink(self._screen, previous)
            rewards.append(reward)
            over.append(ale.game_over(with_truncation=False))
            cut.append(ale.game_truncated())
            lives.append(ale.lives())
        return Outcome(rewards, over, cut, lives)

    def render(self) -> np.ndarray:
        return self.emulators[0].getScreenRGB()

    def close(self) -> None:
        self.emulators.clear()
