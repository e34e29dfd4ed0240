"""a3c.train in other people's processes, and on systems without Linux's calls."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from a3c.storage import ensure_writable

from support import environment, finished

GUEST = """
import concurrent.futures, multiprocessing, os, signal, sys, time
import a3c, joblib, toy_envs

class Mine(toy_envs.Scripted):
    pass

def train(workers=1):
    small = {"max_steps": 200, "eval_episodes": 1, "quiet": True}
    return a3c.train(Mine, workers=workers, **small).best_reward

def state():
    handlers = [signal.getsignal(n) for n in signal.valid_signals()]
    method = multiprocessing.get_start_method(allow_none=True)
    return handlers, dict(os.environ), sys.modules["__main__"], method

if __name__ == "__main__":
    before = state()
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        print(*threads.map(train, [1, 1]))
    print(train(), state() == before)
    with concurrent.futures.ProcessPoolExecutor(1) as pool:
        print(pool.submit(train).result())
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(train))
    print(*joblib.Parallel(2)([joblib.delayed(train)()]))
"""
OWN_SERVER = """
import multiprocessing, time, a3c
a3c.train("Recall-v0", workers=1, max_steps=100, quiet=True)
child = multiprocessing.get_context("forkserver").Process(target=time.sleep, args=(60,))
child.start()
child.terminate()
child.join(20)
print(child.exitcode)
"""
LIKE_WINDOWS = """
import faulthandler, multiprocessing, multiprocessing.resource_tracker, os, signal, subprocess, sys
# The libraries that have Windows code of their own keep using Unix's here.
import filelock, multiprocessing.popen_fork as popen, psutil
popen.Popen.kill = lambda self: self._send_signal(9)
sys.modules.update(dict.fromkeys(["resource", "fcntl", "multiprocessing.forkserver"]))
multiprocessing.get_all_start_methods = lambda: ["spawn"]
for name in ("fork", "memfd_create", "sched_getaffinity", "sysconf", "killpg"):
    delattr(os, name)
for name in ("SIGKILL", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGCONT", "pthread_kill"):
    delattr(signal, name)
del faulthandler.register
"""


@pytest.mark.slow
def test_it_trains_in_threads_and_pools_and_under_a_long_tmpdir():
    Path("script.py").write_text(GUEST)
    (folder := Path("x" * 100).absolute()).mkdir()
    run = finished(sys.executable, "script.py", env=environment(TMPDIR=str(folder)))
    assert not run.stderr, run.stderr
    assert run.stdout.split() == ["3.0"] * 3 + ["True"] + ["3.0"] * 3


@pytest.mark.slow
@pytest.mark.unix("needs fork")
def test_the_callers_own_fork_server_is_as_it_was():
    assert finished(sys.executable, "-c", OWN_SERVER).stdout == "-15\n"


@pytest.mark.slow
@pytest.mark.unix("hides Unix's calls, to imitate Windows")
def test_training_scoring_and_loading_without_unix():
    Path("sitecustomize.py").write_text(LIKE_WINDOWS)
    script = (
        "import a3c, a3c.system, os\n"
        "small = dict(workers=1, max_steps=200, eval_episodes=1, envs_per_worker=2, quiet=True)\n"
        "model = a3c.train('life_envs:Simulator', **small).best_model\n"
        "print(a3c.system.process.IS_UNIX, a3c.evaluate(model, 2).mean, os.listdir('open'))\n"
        "a3c.load(model).act([0])\n"
    )
    variables = environment()
    variables["PYTHONPATH"] += f":{Path.cwd()}"
    run = finished(sys.executable, "-c", script, env=variables)
    assert (run.returncode, run.stdout, run.stderr) == (0, "False 3.0 []\n", "")


def test_threads_check_one_folder_at_the_same_time(tmp_path):
    folder = tmp_path / "models"
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: ensure_writable(folder, "--save-model-dir"), range(400)))
    assert not list(folder.iterdir())
