"""The back ends that can run a batch of envs. To add one, write a `Backend` and list it here."""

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
    """Resolve --backend to a name. `auto` is the fastest `wanted` back end that suits the env."""
    if requested == "auto":
        return next(name for name, x in BACKENDS.items() if wanted(x) and x.suits(source))
    if requested not in BACKENDS:
        raise BadInput(
            f"--backend is {requested[:60]!r}: expected one of auto, {', '.join(BACKENDS)}"
        )
    return requested


def original_backend(source: EnvSource) -> str:
    """The fastest back end that runs the env's own implementation."""
    return choose_backend("auto", source, lambda backend: backend.is_original)
