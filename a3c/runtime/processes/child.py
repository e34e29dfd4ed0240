"""Children that are quick to start, end in good order with their parent, and hold no lock."""

import contextlib
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from a3c import system
from a3c.errors import BadInput, Interrupted, TrainingFailed, describe
from a3c.system import children, forkserver, memory, spawn

_PRELOAD = "a3c.runtime.topologies.table"
_MAX_TRACEBACK = 8000
_INSIST_SECONDS = 0.5
_DEATH_HINTS = {-9: " (out of memory?)", forkserver.LOST: ", or the server that forked it died"}


class Failure(NamedTuple):
    cause: str
    details: str = ""
    fatal: bool = False  # a restart would fail the same way
    asked_for: bool = False  # it was told to end, and did so at a safe point


class Ending:
    """How a child takes SIGTERM: from outside, or from itself once it is dismissed."""

    patient = False  # the first one only sets `requested`, for the job to see at a safe point
    requested = forced = False
    _closing = False

    @classmethod
    def on_sigterm(cls, *_: object) -> None:
        insisted, cls.requested = cls.requested or not cls.patient, True
        if insisted and not cls._closing:
            cls.forced = cls.patient
            raise Interrupted(signal.SIGTERM)

    @classmethod
    def check(cls, *_: object) -> None:
        """Call at safe points. The job is then on its way to closing its envs."""
        if cls.requested:
            cls.begin_closing()
            raise Interrupted(signal.SIGTERM)

    @classmethod
    def begin_closing(cls) -> None:
        """From now on nothing interrupts it but a kill."""
        cls._closing = True
        children.announce_closing()


def start_server(preload: Sequence[str] = ()) -> None:
    """Start the process that children are forked from. Call it early, since it imports torch."""
    if system.CAN_FORK:
        forkserver.start([_PRELOAD, *preload])


class Child:
    """Runs `target(connection, payload, *shared)`. It has a pipe of its own to the parent.

    The arguments may hold lambdas, classes from a notebook, and shared memory. A `cold` one
    starts a new interpreter, as a command does, and takes no shared memory.
    """

    def __init__(
        self, name: str, target: Callable[..., None], payload: Any, *shared: Any, cold: bool = False
    ) -> None:
        self.name, self._mark = name, os.urandom(8).hex()
        if not cold:
            start_server()
        job, descriptors = memory.pack((target, payload, *shared))
        self.connection, connection = multiprocessing.Pipe()
        self._stack, stack = multiprocessing.Pipe(duplex=False)
        lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._hung_up = False
        self._process: Any
        with connection, stack, lifeline:
            pipes = connection, stack, lifeline
            if cold or not system.CAN_FORK:
                self._process = spawn.spawn(_main, name, self._mark, *pipes)
            else:
                descriptors = [*(pipe.fileno() for pipe in pipes), *descriptors]
                self._process = forkserver.ForkedProcess(_forked, name, self._mark, descriptors)
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._sender = threading.Thread(target=self._deliver, daemon=True)
        self._sender.start()
        self.send(job)

    def send(self, message: Any) -> None:
        """Never waits, since the child may be stopped."""
        self._outbox.put(message)

    def _deliver(self) -> None:
        with contextlib.suppress(OSError, TypeError):  # it has died, or its pipe was closed
            while (message := self._outbox.get()) is not self:
                self.connection.send(message)

    def messages(self) -> Iterator[Any]:
        try:
            while self.connection.poll():
                yield self.connection.recv()
        except (EOFError, OSError):
            self._hung_up = True

    @property
    def has_started(self) -> bool:
        return self._process.pid is not None

    @property
    def exit_code(self) -> int | None:
        code: int | None = self._process.exitcode
        return code

    @property
    def is_orphan(self) -> bool:
        """It may still run, but its end will not be reported."""
        return self.exit_code == forkserver.LOST and self.has_started

    @property
    def has_ended(self) -> bool:
        return self.exit_code is not None and (self._hung_up or not self.is_orphan)

    def death(self) -> Failure:
        code = self.exit_code or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited ({code})"
        return Failure(how + _DEATH_HINTS.get(code, ""), self._read_stack(0))

    def stack(self) -> str:
        """Where the process stands, even if it is stuck in C."""
        children.send(self._process.pid, "SIGUSR1")
        return self._read_stack(0.3)

    def _read_stack(self, patience: float) -> str:
        text = b""
        while system.IS_UNIX and self._stack.poll(patience):
            if not (more := os.read(self._stack.fileno(), 65536)):
                break
            text, patience = text + more, 0.05
        return text.decode(errors="replace")[:_MAX_TRACEBACK]

    def dismiss(self) -> None:
        """Tells it to end in good order, as this process's death would."""
        self._lifeline.close()
        self.wake()

    def wake(self) -> None:
        if self.exit_code in (None, forkserver.LOST):
            children.send(self._process.pid, "SIGCONT")

    def terminate(self) -> None:
        self._process.terminate()

    def end(self) -> None:
        """Dismisses it, and waits for it to close its envs."""
        self.dismiss()
        deadline = time.monotonic() + children.CLOSE_SECONDS
        while self.has_started and not self.has_ended and time.monotonic() < deadline:
            self.connection.poll(0.05)
            list(self.messages())
        self.kill()

    def kill(self, tidy: bool = False) -> None:
        """Also ends the programs that it started, unless it is known to be `tidy`."""
        self._lifeline.close()
        self._process.kill()
        self._process.join(2)
        self._outbox.put(self)
        self._sender.join(0.1)
        if self.has_started and not tidy:
            children.end_leftovers(self._mark)
        for pipe in (self.connection, self._stack):
            pipe.close()
        with contextlib.suppress(ValueError):
            self._process.close()


def _forked(name: str, mark: str, descriptors: list[int]) -> None:
    pipes: list[Connection] = [Connection(descriptor) for descriptor in descriptors[:3]]
    connection, stack, lifeline = pipes
    _main(name, mark, connection, stack, lifeline, descriptors[3:])


def _main(
    name: str,
    mark: str,
    connection: Connection,
    stack: Connection,
    lifeline: Connection,
    descriptors: Sequence[int] = (),
) -> None:
    try:
        try:
            children.become_child(f"a3c {name}", mark, stack.fileno(), Ending.on_sigterm)
            threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()
            target, *arguments = memory.unpack(connection.recv(), descriptors)
            target(connection, *arguments)
        finally:
            Ending.begin_closing()
    except BaseException as error:
        with contextlib.suppress(OSError):
            connection.send(_failure(error))
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError):
            stream.flush()
    os._exit(0)  # without waiting for an env's threads


def _failure(error: BaseException) -> Failure:
    details = traceback.format_exc()[-_MAX_TRACEBACK:]
    if isinstance(error, Interrupted):
        return Failure(f"was ended by {error}", asked_for=not Ending.forced)
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        advice = "lower --envs-per-worker, --num-steps, --batch-size or --hidden-size"
        return Failure(f"ran out of memory; {advice}", details)
    if not isinstance(error, BadInput | TrainingFailed):
        return Failure(f"raised {describe(error)}", details)
    # An env that was built once and fails now may well be built again.
    passing = error.__cause__ is not None
    return Failure(f"stopped: {error}", details * passing, fatal=not passing)


def _end_with(lifeline: Connection) -> None:
    with contextlib.suppress(OSError):
        lifeline.poll(None)
    deadline = time.monotonic() + children.ANSWER_SECONDS + 2 * children.CLOSE_SECONDS
    while time.monotonic() < deadline:
        children.interrupt_main_thread()
        time.sleep(_INSIST_SECONDS)
    os._exit(1)
