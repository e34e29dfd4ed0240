"""Pong training speed, tester included, beside the bare emulator on the same cores."""

import argparse
import signal
import statistics

from harness import CORES, Run, bare_speed, memory_mb, table_head, table_row, training


def worker_memory(run: Run, seconds: float) -> float:
    """The most that one worker has to itself, once the run is that old."""
    run.wait_for(lambda: run.latest("seconds") >= seconds, pause=0.5)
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
