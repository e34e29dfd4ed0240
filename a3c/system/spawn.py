"""A child that starts a new interpreter, as every system can."""

import contextlib
import multiprocessing
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from multiprocessing.context import SpawnProcess
from multiprocessing.process import BaseProcess
from typing import Any

from a3c.system import children

_lock = threading.Lock()


class _Process(SpawnProcess):
    def kill(self) -> None:
        if self.pid and self.exitcode is None:
            os.kill(self.pid, 9)  # Windows has no name for it, but ends the process all the same


def spawn(main: Callable[..., None], name: str, *arguments: Any) -> BaseProcess:
    process = _Process(target=main, args=(name, *arguments), name=name)
    with _lock, _as_a_plain_program(), children.stop_signals_held():
        process.start()
    return process


@contextlib.contextmanager
def _as_a_plain_program() -> Iterator[None]:
    """multiprocessing would run the caller's script again in the child, refuse a child to a
    pool's worker, and pass on a start method such as joblib's, which the child lacks."""
    script, current = sys.modules["__main__"], multiprocessing.current_process()
    daemon, method = current.daemon, multiprocessing.get_start_method(allow_none=True)
    variables = {name: os.environ.get(name) for name in children.ONE_THREAD}
    sys.modules["__main__"], current.daemon = types.ModuleType("__main__"), False
    multiprocessing.set_start_method("spawn", force=True)
    os.environ.update(children.ONE_THREAD)
    try:
        yield
    finally:
        sys.modules["__main__"], current.daemon = script, daemon
        multiprocessing.set_start_method(method, force=True)
        for name, value in variables.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
