"""Tracking the envs that a process has built, to pass `call_envs` on to them and to close them."""

from typing import TypeVar

from a3c.envs.batch import EnvBatch
from a3c.envs.curriculum import EnvCall
from a3c.envs.lookup import Env
from a3c.errors import describe

_Envs = TypeVar("_Envs", bound=EnvBatch | Env)


class OpenEnvs:
    """One process's envs. Each receives every call, including those made before it was added."""

    def __init__(self) -> None:
        self.calls: list[EnvCall] = []
        self._open: list[EnvBatch | Env] = []

    def add(self, envs: _Envs) -> _Envs:
        self._open.append(envs)
        for call in self.calls:
            call.on(envs)
        return envs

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
