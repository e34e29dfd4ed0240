"""A trained policy for deployment. It takes the env's observations and returns its actions."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch

from a3c.envs.atari.frames import FrameFormat
from a3c.envs.spaces.masks import KEY, MaskReader
from a3c.envs.spaces.observations import MASK, PLAIN, Observation, push
from a3c.envs.wrappers import Wrapper
from a3c.errors import BadInput
from a3c.models.checkpoint import Checkpoint
from a3c.policy.network import as_tensors
from a3c.policy.normalizer import Tensors


@dataclass(frozen=True)
class State:
    """What a policy remembers within an episode. It is never changed in place."""

    recurrent: torch.Tensor
    stack: np.ndarray | None = None
    previous_screen: np.ndarray | None = None
    action: np.ndarray | None = None  # as the network gave it
    repeats_left: int = 0
    seen: Observation | None = None  # as the network last got it


class Policy:
    """A loaded model; see `a3c.load`.

    Attributes:
        network: the torch module.
        settings: those that it was trained with. `settings.flat` has them by name.
        task: the env's spaces, and how its observations are read.
    """

    def __init__(self, checkpoint: Checkpoint, encoder: Any = None, algo: Any = None) -> None:
        checkpoint = checkpoint.resolved(algo, encoder)
        self.network = checkpoint.network()
        self.settings = checkpoint.settings
        self.task = checkpoint.task
        self._masks = MaskReader(self.task.actions)

    @torch.no_grad()
    def act(
        self,
        observation: Any,
        state: Any = None,
        mask: Any = None,
        *,
        greedy: bool | None = None,
        batch: bool = False,
    ) -> tuple[Any, Any]:
        """The action, and the state to pass next time. Start each episode with `state=None`.

        Pass each observation as the env and its wrappers give it. The policy resizes and stacks
        them as in training, and holds its action for several calls if it was trained so.

        With `batch`, observations and masks come as a list or as from a vector env, and actions
        as a vector env takes them. `state` is then a list, with None where an episode starts.
        """
        self._expect_mask(mask)
        states = self._observe(observation, state, mask, batch)
        if due := [i for i, x in enumerate(states) if x.action is None]:
            greedy = self.settings.tester.eval_greedy if greedy is None else greedy
            actions, recurrent = self.network.act(*_joined([states[i] for i in due]), greedy)
            for i, action, memory in zip(due, actions.numpy(), recurrent.split(1), strict=True):
                states[i] = replace(states[i], action=action, recurrent=memory)
        codec, rows = self.task.actions, np.array([x.action for x in states])
        if batch:
            return codec.decode_batch(rows), states
        action = codec.decode(rows)[0]
        is_choice = isinstance(action, np.integer) and not codec.continuous
        return int(action) if is_choice else action, states[0]

    def probabilities(
        self, observation: Any, state: Any = None, mask: Any = None, *, batch: bool = False
    ) -> np.ndarray:
        """Return the probability with which `act` samples each discrete action.

        For a MultiDiscrete space, the probabilities of its parts are concatenated.
        """
        self._expect_mask(mask)
        found = self._assess("probabilities", observation, state, mask, batch)
        return found if batch else np.asarray(found[0])

    def value(
        self, observation: Any, state: Any = None, mask: Any = None, *, batch: bool = False
    ) -> Any:
        """Return the discounted return that the model expects from this observation."""
        found = self._assess("value", observation, state, mask, batch)
        return found if batch else float(found[0])

    @torch.no_grad()
    def _assess(
        self, name: str, observation: Any, state: Any, mask: Any, batch: bool
    ) -> np.ndarray:
        found = self.network.assess(*_joined(self._observe(observation, state, mask, batch)))
        if name not in found:
            raise missing_output(name)
        return found[name].numpy()

    def _expect_mask(self, mask: Any) -> None:
        if mask is None and self.task.mask not in (None, "observation"):
            warnings.warn(
                "this model was trained with action masks; without mask= it may choose an "
                "illegal action",
                stacklevel=3,
            )

    def _observe(self, observation: Any, state: Any, mask: Any, batch: bool) -> list[State]:
        """Return each env's state after its observation. It has an action only if one repeats."""
        if not batch:
            return [self._advance(observation, state, mask)]
        observations = _rows(observation)
        states, masks = (
            [None] * len(observations) if x is None else _rows(x) for x in (state, mask)
        )
        if not 0 < len(observations) == len(states) == len(masks):
            raise BadInput(
                f"the batch has {len(observations)} observations, {len(states)} states and "
                f"{len(masks)} masks; give one or more, and as many of each"
            )
        return list(map(self._advance, observations, states, masks))

    def _advance(self, observation: Any, state: State | None, mask: Any) -> State:
        if not isinstance(state, State | None):
            raise BadInput("state must be None or what act() returned; a mask is given as mask=")
        state = state or State(self.network.initial_state(1))
        game, frames = self.task.atari, self.task.frames
        stack, repeats = None, self.task.skip - 1
        if game and frames:
            screen = _screen(observation, frames)[None]
            if state.repeats_left:
                if state.repeats_left >= game.pooled:  # this frame is not among the pooled ones
                    screen = np.zeros_like(screen)
                elif state.previous_screen is not None:
                    screen = np.maximum(screen, state.previous_screen)
                return replace(state, previous_screen=screen, repeats_left=state.repeats_left - 1)
            stack = _stacked(frames.shrink(screen, state.previous_screen)[0], state.stack, frames)
            encoded = {PLAIN: stack[None]}
            repeats = 0 if game.env_skips else game.skip[0] - 1
        elif state.repeats_left:
            return replace(state, repeats_left=state.repeats_left - 1)
        else:
            encoded = self._encode(observation, state.seen)
        if mask is None and self.task.mask == "observation":
            mask = observation[KEY]
        encoded.pop(MASK, None)
        if mask is not None:
            encoded[MASK] = np.array([self._masks.parse(mask)])
        return State(state.recurrent, stack, None, None, repeats, encoded)

    def wrap(self, env: Any) -> Any:
        """Return the env inside the wrappers that this policy was trained with."""
        for text in self.settings.environment.wrapper:
            env = Wrapper.find(text, from_model=True)(env)
        return env

    def forget(self, state: State) -> State:
        """Return the state with its LSTM cleared, for a lost life under `forget_each_life`."""
        ended = torch.ones(len(state.recurrent), dtype=torch.bool)
        return replace(state, recurrent=self.network.forget(state.recurrent, ended))

    def _encode(self, observation: Any, earlier: Observation | None) -> Observation:
        codec = self.task.observations
        encoded = {key: x.copy() for key, x in earlier.items()} if earlier else codec.empty(1)
        try:
            codec.encode(observation, encoded, 0, starts=not earlier)
        except BadInput as error:
            raise BadInput(f"{error}. For several observations at once, give batch=True") from None
        return encoded


def missing_output(name: str) -> BadInput:
    needs = "" if name == "value" else "discrete actions, and "
    return BadInput(
        f"this model gives no {name}; that needs {needs}a built-in algorithm other than ARS"
    )


def _rows(batch: Any) -> list[Any]:
    """Split a batch into rows. It is a list, or nested arrays with a leading batch axis."""
    try:
        if isinstance(batch, Mapping):
            return [dict(zip(batch, row, strict=True)) for row in _rows(tuple(batch.values()))]
        if isinstance(batch, tuple):
            return list(zip(*map(_rows, batch), strict=True))
        return list(batch)
    except (TypeError, ValueError):
        raise BadInput(
            "a batch is a list, or arrays with one leading axis of the same length; for a single "
            "observation drop batch=True"
        ) from None


def _joined(states: list[State]) -> tuple[Tensors, torch.Tensor]:
    """Concatenate the envs' observations and recurrent states into a batch for the network."""
    rows = [x.seen or {} for x in states]
    if len(rows) == 1:
        return as_tensors(rows[0]), states[0].recurrent
    if masks := [row[MASK] for row in rows if MASK in row]:
        rows = [{MASK: np.ones_like(masks[0])} | row for row in rows]
    seen = {key: np.concatenate([row[key] for row in rows]) for key in rows[0]}
    return as_tensors(seen), torch.cat([x.recurrent for x in states])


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
