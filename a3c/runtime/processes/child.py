"""Starting children that are quick to start, never outlive their parent, and hold no lock."""

import atexit
import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from site import getsitepackages
from typing import Any, NamedTuple

import cloudpickle

from a3c import system
from a3c.errors import BadInput, TrainingFailed, describe

_PACKAGE_HOME = Path(__file__).parents[3]
_PRELOAD = "a3c.runtime.topologies.table"
_ONE_THREAD = dict.fromkeys(system.THREAD_VARIABLES, "1")
_LONGEST_TRACEBACK = 8000
_DEATH_HINTS = {system.KILLED: " (out of memory?)", 255: ", or the server that forked it died"}

atexit.register(system.stop_fork_server)


class Failure(NamedTuple):
    cause: str
    details: str = ""
    fatal: bool = False  # a restart would fail the same way


def start_server(preload: Sequence[str] = ()) -> None:
    """Start the clean process that children are forked from, so that it imports torch once.

    Call it early: it then imports while this process does.
    """
    # The server ignores our sys.path, and if it cannot preload, every child imports torch anew.
    path = os.pathsep.join(filter(None, [str(_PACKAGE_HOME), os.environ.get("PYTHONPATH")]))
    changes = _ONE_THREAD | (
        {} if str(_PACKAGE_HOME) in getsitepackages() else {"PYTHONPATH": path}
    )
    saved = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        system.start_fork_server([_PRELOAD, *preload])
    finally:
        for name, value in saved.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@contextlib.contextmanager
def _server_kept_awake() -> Iterator[None]:
    """Starting a child waits for the server, and would wait for ever on a stopped one."""
    done = threading.Event()

    def wake() -> None:
        while not done.wait(0.2):
            system.wake_fork_server()

    threading.Thread(target=wake, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextlib.contextmanager
def _hidden_main() -> Iterator[None]:
    """Children would run the user's script again, and one with no __main__ guard would recurse."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


class Child:
    """Runs `target(connection, payload, *shared)`. It has a pipe of its own to the parent.

    `payload` may hold lambdas and classes from a notebook; `shared` may hold shared memory.
    A `cold` one starts a new interpreter, as a command does.
    """

    def __init__(
        self, name: str, target: Callable[..., None], payload: Any, *shared: Any, cold: bool = False
    ) -> None:
        self.name = name
        self.connection, theirs = system.PROCESSES.Pipe()
        self._stack, stack_writer = system.PROCESSES.Pipe(duplex=False)
        arguments = target, theirs, stack_writer, cloudpickle.dumps(payload), shared
        context = multiprocessing.get_context("spawn") if cold else system.PROCESSES
        self._process = context.Process(target=_main, args=arguments, name=name)
        with _hidden_main(), _server_kept_awake(), theirs, stack_writer:
            self._process.start()
        self.pid = int(self._process.pid or 0)

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # its death is noticed elsewhere
            self.connection.send(message)

    def messages(self) -> Iterator[Any]:
        with contextlib.suppress(EOFError, OSError):
            while self.connection.poll():
                yield self.connection.recv()

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    def death(self) -> Failure:
        code = self.exit_code or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited ({code})"
        hint = _DEATH_HINTS.get(code, "")
        return Failure(how + hint, self._read_stack(0))

    def stack(self) -> str:
        """Where the process stands, even if it is stuck in C."""
        system.ask_for_stack(self.pid)
        return self._read_stack(0.3)

    def _read_stack(self, patience: float) -> str:
        text = b""
        while self._stack.poll(patience) and (more := os.read(self._stack.fileno(), 65536)):
            text, patience = text + more, 0.05
        return text.decode(errors="replace")[:_LONGEST_TRACEBACK]

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()
        system.wake_fork_server()
        self._process.join(2)
        self.connection.close()
        self._stack.close()
        with contextlib.suppress(ValueError):
            self._process.close()


def _main(
    target: Callable[..., None],
    connection: Connection,
    stack: Connection,
    payload: bytes,
    shared: tuple[Any, ...],
) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    name = f"a3c {multiprocessing.current_process().name}"
    system.become_child(name, parent.sentinel, stack.fileno())

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    try:
        target(connection, cloudpickle.loads(payload), *shared)
    except (BadInput, TrainingFailed) as error:
        details = traceback.format_exc()[-_LONGEST_TRACEBACK:] if error.__cause__ else ""
        # An env that was built once and fails now may well be built again.
        connection.send(Failure(f"stopped: {error}", details, fatal=error.__cause__ is None))
    except BaseException as error:
        details = traceback.format_exc()[-_LONGEST_TRACEBACK:]
        connection.send(Failure(f"raised {describe(error)}", details))
