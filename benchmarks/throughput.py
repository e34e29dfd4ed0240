"""Pong training speed, tester included, beside the bare emulator on the same cores."""

import argparse
import multiprocessing
import random
import signal
import statistics
import time

from ale_py import ALEInterface, LoggerMode, roms

from harness import CORES, Run, memory_mb, table_head, table_row, training


def bare_emulator(seconds: float) -> float:
    """Steps a second with random actions and no pixels: the limit for any trainer."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(str(roms.get_rom_path("pong")))
    actions, steps, began = ale.getMinimalActionSet(), 0, time.monotonic()
    while time.monotonic() - began < seconds:
        action = random.choice(actions)
        for _ in range(4):
            ale.act(action)
        if ale.game_over():
            ale.reset_game()
        steps += 1
    return steps / (time.monotonic() - began)


def bare_speed(processes: int) -> float:
    with multiprocessing.Pool(processes) as pool:
        return sum(pool.map(bare_emulator, [3.0] * processes, chunksize=1))


def worker_memory(run: Run, seconds: float) -> float:
    """The most that one worker has to itself, once the run is that old."""
    while not (rows := run.rows("train")) or rows[-1]["seconds"] < seconds:
        if run.process.poll() is not None:
            run.wait()
        time.sleep(0.5)
    stepping = ("a3c worker", "a3c actor")
    workers = [pid for pid, name in run.members().items() if name.startswith(stepping)]
    return max(memory_mb(pid, "Private") for pid in workers)


def measure(flags: str, seconds: float) -> tuple[float, str]:
    with training(f"--env PongNoFrameskip-v4 {flags}") as run:
        memory = [worker_memory(run, share * seconds) for share in (0.4, 1)]
        speed = run.steady_speed()
        run.process.send_signal(signal.SIGINT)
        run.process.wait()
    return speed, f"{memory[0]:.0f}, then {memory[1]:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=sorted({1, CORES}))
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--flags", default="", help="more flags for main.py")
    arguments = parser.parse_args()
    table_head("workers", "steps/s", "bare emulator", "of bare", "speed-up", "own MB a worker")
    for _ in range(arguments.rounds):
        speeds: list[float] = []
        for workers in arguments.workers:
            # The emulator runs before and after, since a shared machine's speed drifts.
            bare = [bare_speed(workers)]
            speed, memory = measure(f"--workers {workers} {arguments.flags}", arguments.seconds)
            limit = statistics.mean([*bare, bare_speed(workers)])
            speeds.append(speed)
            ratios = f"{speed / limit:.0%}", f"{speed / speeds[0]:.2f}"
            table_row(workers, f"{speed:,.0f}", f"{limit:,.0f}", *ratios, memory)


if __name__ == "__main__":
    main()
