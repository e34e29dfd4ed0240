"""Tracking the envs that a process has built, to pass `call_envs` on to them and to close them."""

import pickle
from typing import Any, NamedTuple, TypeVar

from gymnasium.vector import VectorEnv

from a3c.envs.batch import EnvBatch
from a3c.envs.lookup import Env
from a3c.errors import BadInput, describe

_Envs = TypeVar("_Envs", bound=EnvBatch | Env)


class EnvCall(NamedTuple):
    """A method call that a callback requested with `run.call_envs`."""

    method: str
    arguments: bytes  # (args, kwargs), pickled so that each env gets a copy of its own

    @property
    def is_bare(self) -> bool:
        """Whether the call has no arguments."""
        return not any(pickle.loads(self.arguments))

    def on(self, env: Any) -> Any:
        """Make the call on an env or its wrappers, or on each env of a batch or vector env."""
        if isinstance(env, EnvBatch):
            return env.visit(self.on)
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
    """One process's envs. Each receives every call, including those made before it was added."""

    def __init__(self) -> None:
        self.calls: list[EnvCall] = []
        self._open: list[EnvBatch | Env] = []

    def add_batch(self, envs: _Envs) -> _Envs:
        self._open.append(envs)
        for call in self.calls:
            call.on(envs)
        return envs

    add_env = add_batch

    def call(self, call: EnvCall) -> None:
        self.calls.append(call)
        for envs in self._open:
            call.on(envs)

    def close(self) -> str | None:
        """Close every env. Returns a description of the error, if closing one failed."""
        problem = None
        while self._open:
            try:
                self._open.pop().close()
            except Exception as error:
                problem = f"could not close an env: close() raised {describe(error)}"
        return problem
