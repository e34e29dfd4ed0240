"""A clean process that imports torch once, and forks each child.

multiprocessing has such a server too, but one for the whole program: using it would change the
caller's own children. Nor does it work from a pool's worker, or under a long TMPDIR.
"""

import atexit
import contextlib
import gc
import importlib
import json
import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from a3c import system
from a3c.system import children

LOST = 255  # the exit code of a child whose server has died
_MAX_DESCRIPTORS = 250
_PROGRAM = (
    "import json, sys; sys.path[:], *rest = json.loads(sys.argv[1]); "
    "from a3c.system.forkserver import serve; serve(*rest)"
)


class _Server(NamedTuple):
    process: "subprocess.Popen[bytes]"
    requests: socket.socket


_server: _Server | None = None
_lock = threading.Lock()


def start(preload: Sequence[str]) -> _Server:
    """Returns at once; the server imports while this process goes on."""
    global _server
    with _lock:
        if _server and _server.process.poll() is not None:
            _server.requests.close()
            _server = None
        if _server is None:
            ours, theirs = socket.socketpair()
            path = [*map(str, sys.path), str(Path(__file__).parents[2])]
            with theirs, children.stop_signals_held():
                process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, json.dumps([path, theirs.fileno(), preload])],
                    stdin=subprocess.DEVNULL,
                    env=os.environ | children.ONE_THREAD,
                    pass_fds=[theirs.fileno()],
                )
            _server = _Server(process, ours)
        return _server


@atexit.register
def stop() -> None:
    """Left alone, the server would linger for as long as torch takes to load."""
    if _server:
        _server.process.kill()
        _server.process.wait()


def _forget() -> None:
    """A fork of this process needs a server of its own."""
    global _server, _lock
    if _server:
        _server.requests.close()
        _server.process.returncode = 0  # it is not ours to wait for
    _server, _lock = None, threading.Lock()


if system.CAN_FORK:
    os.register_at_fork(after_in_child=_forget)


class ForkedProcess:
    """Runs `main(name, mark, descriptors)`. It never waits for the server."""

    def __init__(
        self, main: Callable[..., None], name: str, mark: str, descriptors: list[int]
    ) -> None:
        self._server = start([])
        self._news, theirs = multiprocessing.Pipe()
        self._numbers: list[int] = []  # its id, then its exit code
        surroundings = os.getcwd(), sys.path, sys.argv, os.environ | children.ONE_THREAD
        order = pickle.dumps((main, name, mark, surroundings))
        with theirs, contextlib.suppress(ConnectionError):  # a dead server shows as LOST
            socket.send_fds(self._server.requests, [b"!"], [theirs.fileno(), *descriptors])
            children.send(self._server.process.pid, "SIGCONT")
            self._news.send_bytes(order)

    def _read(self, seconds: float = 0) -> None:
        if len(self._numbers) < 2 and self._server.process.returncode is None:
            children.send(self._server.process.pid, "SIGCONT")  # a stopped one reports no death
        try:
            while len(self._numbers) < 2 and self._news.poll(seconds):
                self._numbers.append(self._news.recv())
        except (EOFError, OSError):
            self._numbers = [*(self._numbers or [0]), LOST]

    @property
    def pid(self) -> int | None:
        self._read()
        return (self._numbers[0] or None) if self._numbers else None

    @property
    def exitcode(self) -> int | None:
        self._read()
        return self._numbers[1] if len(self._numbers) > 1 else None

    def terminate(self) -> None:
        if self.exitcode in (None, LOST):
            children.send(self.pid, "SIGTERM")

    def kill(self) -> None:
        if self.exitcode in (None, LOST):
            children.send(self.pid, "SIGKILL")

    def join(self, seconds: float) -> None:
        if self.pid:
            self._read(seconds)

    def close(self) -> None:
        self._news.close()


class _Child(NamedTuple):
    process: BaseProcess
    mark: str
    news: Connection


def serve(descriptor: int, preload: list[str]) -> NoReturn:
    with system.collector_paused():
        for module in preload:
            with contextlib.suppress(ImportError):  # the child that needs it says so
                importlib.import_module(module)
        gc.freeze()  # or each child's collections would write to, and so copy, all these pages
    requests, alive = socket.socket(fileno=descriptor), list[_Child]()
    while True:
        # What a child forks inherits its sentinel, so that alone may never tell of its death.
        ready = wait([requests, *(x.process.sentinel for x in alive)], 0.1 if alive else None)
        for child in [child for child in alive if child.process.exitcode is not None]:
            alive.remove(child)
            with child.news, contextlib.suppress(OSError):
                child.news.send(child.process.exitcode)
            child.process.close()
        if requests in ready:
            asked, descriptors, *_ = socket.recv_fds(requests, 1, _MAX_DESCRIPTORS)
            if not asked:
                _outlive(alive)
            with contextlib.suppress(EOFError, OSError):  # the caller then sees LOST
                _fork(descriptors, requests, alive)


def _fork(descriptors: list[int], requests: socket.socket, alive: list[_Child]) -> None:
    news, theirs = Connection(descriptors[0]), descriptors[1:]

    def run() -> None:
        requests.close()
        for ours in (news, *(child.news for child in alive)):
            ours.close()
        for descriptor in theirs:
            os.set_inheritable(descriptor, False)
        folder, sys.path[:], sys.argv[:], variables = surroundings
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        main(name, mark, theirs)

    try:
        order: Any = news.recv()
        main, name, mark, surroundings = order
        process = multiprocessing.get_context("fork").Process(target=run, name=name)
        process.start()
    finally:
        for descriptor in theirs:
            os.close(descriptor)
    alive.append(_Child(process, mark, news))
    news.send(process.pid)


def _outlive(orphans: list[_Child]) -> NoReturn:
    """The caller has died. Its children end by themselves, unless they are stopped or stuck."""
    for step, seconds in (
        (lambda pid: children.send(pid, "SIGCONT"), children.ANSWER_SECONDS),
        (children.end_unless_closing, children.CLOSE_SECONDS),
        (lambda pid: children.send(pid, "SIGKILL"), 1),
    ):
        left, deadline = [x.process for x in orphans if x.process.is_alive()], time.time() + seconds
        for process in left:
            step(process.pid or 0)
        for process in left:
            process.join(max(deadline - time.time(), 0))
    for child in orphans:
        children.end_leftovers(child.mark)
    os._exit(0)
