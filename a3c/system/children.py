"""A child process's signals, and ending what it leaves behind."""

import contextlib
import faulthandler
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from a3c import system

CLOSE_SECONDS = 10.0  # for a process to close its envs
ANSWER_SECONDS = 2.0  # for one that is told to end to begin closing them
ONE_THREAD = dict.fromkeys(system.THREAD_VARIABLES, "1")
_MARK = "A3C_PROCESS"  # all that a child starts inherits this variable


def _do_nothing(*_: object) -> None:
    """Unlike SIG_IGN, a handler is not inherited by the programs that an env starts."""


@contextlib.contextmanager
def stop_signals_held() -> Iterator[None]:
    """A process that starts now inherits the mask, so Ctrl-C cannot break its imports."""
    with contextlib.ExitStack() as cleanup:
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, system.stop_signals())
            cleanup.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def become_child(name: str, mark: str, stack_file: int, on_sigterm: Callable[..., None]) -> None:
    """Leave the terminal's signals to the parent, and write our stack if it asks or we crash."""
    os.environ[_MARK] = f"{os.environ.get(_MARK, '')}/{mark}"
    for number in system.stop_signals():
        signal.signal(number, on_sigterm if number == signal.SIGTERM else _do_nothing)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, system.stop_signals())
    if system.IS_UNIX:
        faulthandler.enable(stack_file, all_threads=False)
        faulthandler.register(signal.SIGUSR1, stack_file, all_threads=False)
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(name[:15])  # shown by ps and top


def interrupt_main_thread() -> None:
    """With SIGTERM, which also cuts a sleep or a read short where signals go to threads."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)


def end_unless_closing(child: int) -> None:
    """Works on a process that is stuck in C, where no handler runs."""
    send(child, "SIGUSR2")


def announce_closing() -> None:
    if system.IS_UNIX:
        signal.signal(signal.SIGUSR2, _do_nothing)


def send(process: int | None, name: str) -> None:
    if process and system.IS_UNIX:
        with contextlib.suppress(OSError):
            os.kill(process, getattr(signal, name))


def end_leftovers(mark: str) -> None:
    """The simulators of a child that could not close its envs. Only Linux can find them."""
    for name in ("SIGTERM", "SIGKILL"):
        left, deadline = _marked(mark), time.monotonic() + 0.5
        for process in left:
            send(process, name)
        while left and time.monotonic() < deadline:
            time.sleep(0.02)
            left = _marked(mark)
        if not left:
            return


def _marked(mark: str) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            variables = (path / "environ").read_bytes().split(b"\0")
            if any(x.startswith(_MARK.encode()) and mark.encode() in x for x in variables):
                found.append(int(path.name))
    return found
