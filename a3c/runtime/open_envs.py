"""The envs that one process has built for the run: all get the user's calls, and all are closed."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

from gymnasium.vector import VectorEnv

from a3c.envs.backends.single import GymnasiumBatch
from a3c.envs.batch import EnvBatch
from a3c.envs.lookup import Env
from a3c.errors import BadInput, describe


class EnvCall(NamedTuple):
    method: str
    arguments: bytes  # pickled, so that each env gets a copy of its own

    @property
    def is_bare(self) -> bool:
        return not any(pickle.loads(self.arguments))

    def on(self, env: Any) -> Any:
        positional, keywords = pickle.loads(self.arguments)
        if isinstance(env, VectorEnv):
            holder = env if hasattr(env, self.method) else env.unwrapped
            if not hasattr(holder, self.method) and hasattr(holder, "call"):
                return holder.call(self.method, *positional, **keywords)
            method = getattr(holder, self.method, None)
        else:
            method = env.has_wrapper_attr(self.method) and env.get_wrapper_attr(self.method)
        if not callable(method):
            raise BadInput(f"the env has no method {self.method!r}; correct the name in call_envs")
        return method(*positional, **keywords)


class OpenEnvs:
    def __init__(self) -> None:
        self.calls: list[EnvCall] = []
        self._visitors: list[Callable[[Callable[[Env], None]], None]] = []
        self._closers: list[Callable[[], None]] = []

    def add_batch(self, batch: EnvBatch) -> EnvBatch:
        self._add(batch.visit if isinstance(batch, GymnasiumBatch) else lambda _: None, batch.close)
        return batch

    def add_env(self, env: Env) -> Env:
        self._add(lambda visit: visit(env), env.close)
        return env

    def _add(self, visitor: Any, close: Callable[[], None]) -> None:
        self._visitors.append(visitor)
        self._closers.append(close)
        for call in self.calls:
            visitor(call.on)

    def call(self, call: EnvCall) -> None:
        self.calls.append(call)
        for visitor in self._visitors:
            visitor(call.on)

    def close(self) -> str | None:
        """Returns what went wrong, if anything did."""
        problem = None
        while self._closers:
            try:
                self._closers.pop()()
            except Exception as error:
                problem = f"could not close an env: close() raised {describe(error)}"
        return problem
