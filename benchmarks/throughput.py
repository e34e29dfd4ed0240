"""Pong training speed, tester included, beside the bare emulator on the same cores."""

import argparse
import math
import signal
import statistics
import time

from harness import CORES, Run, bare_speed, memory_mb, table_head, table_row, training

TRAINING_TURN, EMULATOR_TURN = 3.0, 1.0  # seconds
WARM_STEPS = 5000  # for each worker; by then all have built their envs


def worker_memory(run: Run) -> float:
    """The most that one worker has to itself."""
    stepping = ("a3c worker", "a3c actor")
    workers = [pid for pid, name in run.members().items() if name.startswith(stepping)]
    return max(memory_mb(pid, "Private") for pid in workers)


def measure(workers: int, flags: str, seconds: float) -> tuple[float, float, str]:
    """Training and the emulator take short turns, since a shared machine's speed drifts."""
    with training(f"--env PongNoFrameskip-v4 --workers {workers} {flags}") as run:
        run.wait_for(lambda: run.latest("steps") >= WARM_STEPS * workers)
        first, pauses, bare, memory = run.rows("train")[-1], 0.0, [], []
        for _ in range(math.ceil(seconds / TRAINING_TURN)):
            began = time.monotonic()
            with run.paused():
                bare.append(bare_speed(workers, EMULATOR_TURN))
                memory.append(worker_memory(run))
            pauses += time.monotonic() - began
            time.sleep(TRAINING_TURN)
        last = run.rows("train")[-1]
        run.process.send_signal(signal.SIGINT)
        run.process.wait()
    speed = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"] - pauses)
    return speed, statistics.mean(bare), f"{memory[len(memory) // 3]:.0f}, then {memory[-1]:.0f}"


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
            speed, limit, memory = measure(workers, arguments.flags, arguments.seconds)
            speeds.append(speed)
            ratios = f"{speed / limit:.0%}", f"{speed / speeds[0]:.2f}"
            table_row(workers, f"{speed:,.0f}", f"{limit:,.0f}", *ratios, memory)


if __name__ == "__main__":
    main()
