"""The errors that a user is meant to read."""

import importlib
import signal
from types import ModuleType


class BadInput(ValueError):
    """A setting, file or environment that cannot work. The message names cause and fix."""


class TrainingFailed(RuntimeError):
    """The run cannot go on. Restarting a process would not help."""


class Interrupted(KeyboardInterrupt):
    """SIGINT or SIGTERM ended the command."""

    def __init__(self, signal_number: int = signal.SIGINT) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self._signal_number = signal_number
        self.exit_status = 128 + signal_number

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """Pickle by the signal's number, since `args` holds only its name."""
        return type(self), (self._signal_number,)


def missing_extra(purpose: str, extra: str) -> BadInput:
    return BadInput(
        f"{purpose} needs the '{extra}' extra; in the a3c checkout run: pip install '.[{extra}]'"
    )


def import_extra(module: str, purpose: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(purpose, extra) from error


def describe(error: BaseException) -> str:
    """An exception as one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:400].rstrip(":")


def printable(text: object) -> str:
    """Text that cannot move the cursor or recolour a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))
