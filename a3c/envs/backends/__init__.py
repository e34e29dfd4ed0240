"""The ways to run a batch of envs. Each is one file, and one line in this table."""

from collections.abc import Callable

from a3c.envs.backends.ale import AleBackend
from a3c.envs.backends.envpool import EnvPoolBackend
from a3c.envs.backends.gymnasium import GymnasiumBackend
from a3c.envs.factory import Backend
from a3c.envs.lookup import EnvSource
from a3c.errors import BadInput

# The fastest first, as measured in docs/performance.md.
BACKENDS: dict[str, Backend] = {
    "ale": AleBackend(),
    "envpool": EnvPoolBackend(),
    "gymnasium": GymnasiumBackend(),
}


def choose_backend(
    requested: str, source: EnvSource, wanted: Callable[[Backend], bool] = lambda backend: True
) -> str:
    """`auto` takes the fastest of the `wanted` ones that suits the env."""
    if requested == "auto":
        return next(name for name, x in BACKENDS.items() if wanted(x) and x.suits(source))
    if requested not in BACKENDS:
        raise BadInput(
            f"--backend is {requested[:60]!r}: expected one of auto, {', '.join(BACKENDS)}"
        )
    return requested


def original_backend(source: EnvSource) -> str:
    return choose_backend("auto", source, lambda backend: backend.is_original)
