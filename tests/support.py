"""Shortcuts that many tests share."""

import contextlib
import ctypes.util
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from a3c.experience.rollout import Rollout
from a3c.planning.planner import make_plan
from a3c.planning.request import Request
from a3c.runtime.worker import Link, Worker
from a3c.shared.communicator import Communicator

ROOT = Path(__file__).parents[1]
OLDER_PONG = ROOT / "tests/fixtures/PongNoFrameskip-v4.pt"  # trained without sticky actions
BIN = Path(sys.executable).parent
ON_WINDOWS = sys.platform == "win32"
KILLED = "exited (9)" if ON_WINDOWS else "was killed by SIGKILL"  # after os.kill(pid, 9)
# Extensions that are written in Rust or Go need this library, which Wine 8 lacks.
OLD_WINE = ON_WINDOWS and not ctypes.util.find_library("bcryptprimitives")
not_on_old_wine = pytest.mark.skipif(OLD_WINE, reason="Wine 8 cannot load Jupyter, W&B or MLflow")
_FINISH_SECONDS = 600 if ON_WINDOWS else 180  # there every child imports torch anew
# Outside Linux, a session's processes are found by a variable that they inherit.
_SESSION, _session_marks = "A3C_TEST_SESSION", {}
# Only a process on the same Windows console can send it Ctrl-C.
_PRESS = """
import ctypes, os, sys
api = ctypes.windll.kernel32
api.FreeConsole()
assert api.AttachConsole(int(sys.argv[1]))
ignore = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(lambda event: True)
assert api.SetConsoleCtrlHandler(ignore, True) and api.GenerateConsoleCtrlEvent(0, 0)
os._exit(0)
"""


def native(text):
    """The text, with this system's separator in its paths."""
    return text.replace("/", os.sep)


def plan_for(env, **settings):
    return make_plan(Request({"env": env, "workers": 0, "backend": "gymnasium"} | settings))


class IdleLink(Link):
    def __init__(self, shared):
        super().__init__()
        self.steps, self.shared = 0, shared

    def proceed(self):
        return self.steps

    def count(self, steps, episodes):
        self.steps += steps

    def heartbeat(self):
        pass


def worker_for(env, ranks=None, **settings):
    """A worker that the test drives by hand, and its shared model."""
    plan = plan_for(env, **settings)
    shared = plan.share()[1]
    worker = Worker(plan, shared, IdleLink(shared), 0, 1, ranks or Communicator())
    worker.open_envs()
    return worker, shared.model


def collect(worker):
    return worker.act(Rollout.over(worker.rollout_fields), worker.link.steps)


def update(worker, rollout):
    """Learn from the rollout with the latest weights. Returns the figures for the log."""
    worker.weights.pull()
    return worker.algorithm.update(rollout, worker.link.steps)


def first_moments(worker):
    """Adam's running mean of the gradient, by parameter."""
    moments = worker.link.shared.optimizer.state_dict()["moments"]
    return {name: x[0] for name, x in moments.items()}


def mean_gradient(worker):
    return torch.cat([x.flatten() for x in first_moments(worker).values()])


def rows(log_dir, kind=None):
    def refuse(constant):
        raise AssertionError(f"{constant} in the log")

    lines = (Path(log_dir) / "metrics.jsonl").read_text().splitlines()
    parsed = [json.loads(line, parse_constant=refuse) for line in lines]
    return [row for row in parsed if kind in (None, row["kind"])]


def summary(log_dir):
    return json.loads((Path(log_dir) / "summary.json").read_text())


def saved(path):
    return torch.load(path, weights_only=True)


def same_weights(first, second):
    first, second = saved(first)["weights"], saved(second)["weights"]
    return all(torch.equal(first[name], second[name]) for name in first)


def environment(**extra):
    """Without the thread variables, as on a user's machine."""
    kept = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    return kept | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"} | extra


@contextlib.contextmanager
def started(*command, **options):
    """A real process with its own session or console, ended with all its children afterwards."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": environment()} | options
    options["env"] = options["env"] | {_SESSION: (mark := os.urandom(8).hex())}
    options |= {"encoding": "utf-8", "errors": "replace", "start_new_session": True}
    if ON_WINDOWS:
        options["creationflags"] = subprocess.CREATE_NO_WINDOW
    with subprocess.Popen(list(map(str, command)), **options) as process:
        _session_marks[process.pid] = mark
        try:
            yield process
        finally:
            for pid in session_members(process.pid):
                with contextlib.suppress(OSError):
                    os.kill(pid, 9)
            process.kill()


def started_unheard(*command):
    """Like `started`, but the output is dropped. On Windows it would soon fill an unread pipe."""
    return started(*command, stdout=subprocess.DEVNULL)


def finished(*command, **options):
    with started(*command, **options) as process:
        output, errors = process.communicate(timeout=_FINISH_SECONDS)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def press_ctrl_c(process):
    """As if in the terminal of a `started` process, so that it reaches the children too."""
    if ON_WINDOWS:
        command = sys._base_executable, "-c", _PRESS, str(process.pid)
        subprocess.run(command, capture_output=True, creationflags=subprocess.DETACHED_PROCESS)
    else:
        os.killpg(process.pid, signal.SIGINT)


def read_by_shell(words):
    """The arguments that a program gets when this text is typed after it, in sh or cmd.exe."""
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    command = f'"{sys.executable}" -S -c "{script}" {words}'
    return json.loads(subprocess.check_output(command, shell=True))


def session_members(session):
    """Living processes by id, with their names on Linux."""
    members = {}
    if sys.platform != "linux":
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.environ().get(_SESSION) == _session_marks[session]:
                    members[process.pid] = ""
        return members
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            head, _, tail = stat.read_text().rpartition(")")
            state, _, _, own_session = tail.split()[:4]
            if int(own_session) == session and state != "Z":
                members[int(stat.parent.name)] = head.partition("(")[2]
    return members


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(OSError, ValueError, IndexError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def rule_of(worker, name):
    """The worker's instance of a rule, or None if it is not in force."""
    return next((rule for rule in worker.algorithm.rules if rule.name == name), None)
