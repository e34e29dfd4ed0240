"""Checks, during a run, that what the first look at an env showed still holds."""

import reprlib
from collections.abc import Sequence
from typing import Any

from a3c.envs.spaces.masks import KEY
from a3c.envs.spaces.observations import ObservationCodec, label, part_of
from a3c.errors import BadInput


class NoMask:
    """The env showed no action mask, so it must not start to forbid actions later."""

    def __init__(self, single_envs: Sequence[Any], is_discrete: bool) -> None:
        self._envs, self._is_discrete = single_envs, is_discrete
        self._spaces = self._action_spaces()

    def check(self, infos: Sequence[dict[str, Any]]) -> None:
        if self._is_discrete and any(infos) and any(x.get(KEY) is not None for x in infos):
            raise BadInput(
                f"the env gave an action mask in info[{KEY!r}], but none at its start; use "
                "--action-mask info to obey it wherever it is given, or --action-mask none"
            )
        if (now := self._action_spaces()) != self._spaces:
            changed = next(new[0] for old, new in zip(self._spaces, now, strict=True) if old != new)
            fix = "use --action-mask action-space to play only the actions that remain"
            raise BadInput(
                f"the env changed its action_space to {changed}; "
                f"{fix if self._is_discrete else 'keep it fixed and rescale actions in step()'}, "
                "or use --action-mask none to ignore the change"
            )
        self._spaces = now  # so that an equal space is compared only once

    def _action_spaces(self) -> list[tuple[Any, Any]]:
        """Each env's space, with its size in case the env changes that in place."""
        return [(space := env.action_space, getattr(space, "n", None)) for env in self._envs]


class ConstantText:
    """A network cannot read text, but loses nothing by ignoring a text that never changes.

    MiniGrid's `mission` is often such a part. Any other unsupported part is refused.
    """

    def __init__(self, codec: ObservationCodec) -> None:
        self._kinds = codec.dropped
        self._texts: dict[tuple[Any, ...], Any] = {}

    def check(self, observation: Any) -> None:
        for path, kind in self._kinds.items():
            try:
                value = part_of(observation, path)
            except LookupError:
                value = None
            if not isinstance(value, str):
                problem = f"is a {kind}"
            elif value != (first := self._texts.setdefault(path, value)):
                problem = f"is a text that changes ({reprlib.repr(first)}, {reprlib.repr(value)})"
            else:
                continue
            raise BadInput(
                f"the env's {label(path)} {problem}, which a network cannot read; wrap the env to "
                "give it as a Box or Discrete, or use --drop-unsupported to train without it"
            )
