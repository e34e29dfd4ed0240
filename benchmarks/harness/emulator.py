"""The bare emulator's speed, which is the limit for any trainer."""

import multiprocessing
import random
import time
from collections.abc import Callable

from ale_py import ALEInterface, LoggerMode, roms


def bare_emulator(seconds: float, clock: Callable[[], float] = time.monotonic) -> float:
    """Steps a second with random actions and no pixels."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(str(roms.get_rom_path("pong")))
    actions, steps, began = ale.getMinimalActionSet(), 0, clock()
    while clock() - began < seconds:
        action = random.choice(actions)
        for _ in range(4):
            ale.act(action)
        if ale.game_over():
            ale.reset_game()
        steps += 1
    return steps / (clock() - began)


def bare_speed(processes: int, seconds: float = 3.0) -> float:
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        return sum(pool.map(bare_emulator, [seconds] * processes, chunksize=1))
