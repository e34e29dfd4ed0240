"""A trained policy that stands alone: the env's own observation in, its own action out."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import torch

from a3c.envs.frames import FrameFormat
from a3c.envs.spaces import PLAIN, Observation, push
from a3c.envs.wrappers import Wrapper
from a3c.errors import BadInput
from a3c.models.checkpoint import Checkpoint
from a3c.policy.network import as_tensors


@dataclass(frozen=True)
class State:
    """What a policy remembers within an episode. Never changed in place."""

    recurrent: torch.Tensor
    stack: np.ndarray | None = None
    previous_screen: np.ndarray | None = None
    action: Any = None
    repeats_left: int = 0
    seen: Observation | None = None  # as the network last got it


class Policy:
    def __init__(self, checkpoint: Checkpoint, encoder: Any = None, algo: Any = None) -> None:
        checkpoint = checkpoint.resolved(algo, encoder)
        self.network = checkpoint.network()
        self.settings = SimpleNamespace(**checkpoint.settings.to_plain())  # as in config.json
        self.task = checkpoint.task

    @torch.no_grad()
    def act(
        self, observation: Any, state: State | None = None, *, greedy: bool | None = None
    ) -> tuple[Any, State]:
        """The action, and the state to pass next time. Start each episode with `state=None`.

        Pass each observation as the env and its wrappers give it. The policy resizes and stacks
        them as in training, and holds its action for several calls if it was trained so.
        """
        state = state or State(self.network.initial_state(1))
        game, frames = self.task.game, self.task.frames
        stack, repeats = None, self.task.skip - 1
        if game and frames:
            screen = _screen(observation, frames)[None]
            if state.repeats_left:
                if state.repeats_left >= game.pooled:  # too early to be seen
                    screen = np.zeros_like(screen)
                elif state.previous_screen is not None:
                    screen = np.maximum(screen, state.previous_screen)
                held = replace(state, previous_screen=screen, repeats_left=state.repeats_left - 1)
                return state.action, held
            stack = _stacked(frames.shrink(screen, state.previous_screen)[0], state.stack, frames)
            encoded = {PLAIN: stack[None]}
            repeats = 0 if game.env_skips else game.skip[0] - 1
        elif state.repeats_left:
            return state.action, replace(state, repeats_left=state.repeats_left - 1)
        else:
            encoded = self._encode(observation, state.seen)
        greedy = self.settings.eval_greedy if greedy is None else greedy
        actions, recurrent = self.network.act(as_tensors(encoded), state.recurrent, greedy)
        codec = self.task.actions
        action = codec.decode(actions.numpy())[0]
        if isinstance(action, np.integer) and not codec.continuous:
            action = int(action)
        return action, State(recurrent, stack, None, action, repeats, encoded)

    def wrap(self, env: Any) -> Any:
        """The env inside the wrappers that this policy was trained with."""
        for text in self.settings.wrapper:
            env = Wrapper.find(text, from_model=True)(env)
        return env

    def forget(self, state: State) -> State:
        """The state with a cleared LSTM, for a lost life under --forget-each-life."""
        ended = torch.ones(len(state.recurrent), dtype=torch.bool)
        return replace(state, recurrent=self.network.forget(state.recurrent, ended))

    def _encode(self, observation: Any, earlier: Observation | None) -> Observation:
        codec = self.task.observations
        encoded = {key: x.copy() for key, x in earlier.items()} if earlier else codec.empty(1)
        codec.encode(observation, encoded, 0, starts=not earlier)
        return encoded


def _screen(observation: Any, frames: FrameFormat) -> np.ndarray:
    screen = np.array(observation)
    is_colour = screen.shape[1:] == (160, 3)
    is_grey = screen.shape[1:] == (160,) and not frames.colour
    if screen.dtype != np.uint8 or not (is_colour or is_grey) or len(screen) < frames.bottom:
        raise BadInput(
            f"an Atari policy takes the env's own screen, such as uint8 (210, 160, 3), "
            f"not {screen.dtype} {screen.shape}; remove the preprocessing wrappers"
        )
    return cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY) if is_colour and not frames.colour else screen


def _stacked(frame: np.ndarray, earlier: np.ndarray | None, frames: FrameFormat) -> np.ndarray:
    if earlier is None:
        stack = np.empty(frames.shape, np.uint8)
        frames.start(stack, frame)
    else:
        stack = earlier.copy()
        push(stack, frame)
    return stack
