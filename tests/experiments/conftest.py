from pathlib import Path

import pytest

MODULE = '''
import multiprocessing
import os
import time

from toy_envs import Sign

if multiprocessing.parent_process():  # drawing would be most of each tiny run
    from a3c.reporting.reporter import Reporter

    Reporter._paint = lambda self, final: type("Idle", (), {"join": lambda *_: None})()


class Quiz(Sign):
    """It breaks while the file `breaks` exists, and crawls while `crawls` does."""

    def __init__(self, breaks="", crawls="crawl", note=""):
        super().__init__()
        self.breaks, self.crawls, self.total = breaks, crawls, 0

    def step(self, action):
        self.total += 1
        if self.total > 20 and os.path.exists(self.breaks):
            raise RuntimeError("the [red]gearbox[/] broke")
        if self.total > 20 and os.path.exists(self.crawls):
            time.sleep(0.2)
        return super().step(action)


class Numbered(Sign):
    def __init__(self, note, env_index):
        super().__init__()
        with open(note, "a") as file:
            print(env_index, file=file)
'''


@pytest.fixture
def quiz(empty_folder):
    """The settings of a run that takes a few hundredths of a second."""
    Path("quiz.py").write_text(MODULE)
    return {
        "env": "quiz:Quiz",
        "max_steps": 640,
        "envs_per_worker": 4,
        "num_steps": 4,
        "eval_episodes": 8,
        "eval_greedy": False,  # or untrained weights could be right by luck
    }


@pytest.fixture
def as_flags():
    return lambda settings: [f"--{name}={value}" for name, value in settings.items()]
