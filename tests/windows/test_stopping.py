"""Stopping runs and sweeps in the ways that every system has, and in those of Windows."""

import multiprocessing
import sys
import time
from pathlib import Path

import pytest

from a3c.system.pipes import wait_for_message

from support import (
    press_ctrl_c,
    rows,
    saved,
    session_members,
    started,
    started_unheard,
    summary,
    wait_until,
)

A3C = sys.executable, "-m", "a3c"
SMALL = "--env", "life_envs:Simulator", "--envs-per-worker", 1, "--eval-episodes", 1
# Windows calls CtrlRoutine in a new thread of each process on a console that is being closed.
CLOSES_ITS_WINDOW = """
import ctypes, threading
from life_envs import Simulator

class Env(Simulator):
    def step(self, action):
        if self.total == 100:
            threading.Thread(target=ctypes.windll.kernelbase.CtrlRoutine, args=[2]).start()
        return super().step(action)
"""


def test_any_number_of_pipes_can_be_waited_for():
    ours, theirs = zip(*(multiprocessing.Pipe() for _ in range(130)), strict=True)
    wait_for_message(ours, 0.01)
    theirs[-1].send("hello")
    wait_for_message(ours, 0.01)
    assert ours[-1].recv() == "hello"
    theirs[0].close()
    began = time.monotonic()
    wait_for_message(ours, 100)
    assert time.monotonic() - began < 30


@pytest.mark.slow
@pytest.mark.windows
@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_saves_and_closes_every_env(workers):
    with started_unheard(*A3C, "train", *SMALL, "-w", workers, "--run-name", "a") as process:
        steps = wait_until(lambda: rows("logs/a", "train")[-1]["steps"])
        press_ctrl_c(process)
        _, errors = process.communicate(timeout=60)
        assert (process.returncode, errors) == (130, "")
        wait_until(lambda: not session_members(process.pid), 10)
    assert summary("logs/a")["stop_reason"] == "interrupted" and not list(Path("open").iterdir())
    assert saved("trained_models/a/last.pt")["steps"] == summary("logs/a")["steps"] >= steps


@pytest.mark.slow
@pytest.mark.windows
def test_closing_the_window_saves():
    Path("closes.py").write_text(CLOSES_ITS_WINDOW)
    flags = *SMALL, "--env", "closes:Env", "-w", 0, "--run-name", "a"
    with started(*A3C, "train", *flags) as process:
        _, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (149, "") and not list(Path("open").iterdir())
    assert saved("trained_models/a/last.pt")["steps"] == summary("logs/a")["steps"] > 0


@pytest.mark.slow
def test_a_stopped_sweep_saves_and_is_finished_by_the_same_command(cli):
    flags = "sweep", "--name", "s", "--seeds", 1, 2, *SMALL, "--max-steps", 1000
    flags += "--env", "life_envs:Crawler"
    (crawl := Path("crawl")).touch()
    with started(*A3C, *flags) as process:
        steps = wait_until(lambda: rows("logs/s/seed=1", "train")[-1]["steps"])
        press_ctrl_c(process)
        output, errors = process.communicate(timeout=60)
        assert (process.returncode, errors) == (130, "") and "The same command again" in output
        wait_until(lambda: not session_members(process.pid), 10)
    stopped = summary("logs/s/seed=1")
    assert stopped["stop_reason"] == "interrupted" and not list(Path("open").iterdir())
    assert saved("trained_models/s/seed=1/last.pt")["steps"] == stopped["steps"] >= steps

    crawl.unlink()
    status, _, errors = cli(*flags)
    assert status == 0, errors
    assert [summary(x)["stop_reason"] for x in Path("logs/s").glob("seed=*")] == ["max_steps"] * 2
    assert "Resuming" in Path("logs/s/seed=1/events.log").read_text()
