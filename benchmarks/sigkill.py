"""SIGKILL the main process at random moments after its first save, and resume each time."""

import argparse
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from harness import Run, table_head, table_row, training

# Saving without a pause makes it likely that a kill cuts a write.
FLAGS = "--env CartPole-v1 --backend gymnasium --workers 1 --checkpoint-interval 0.01"
ALGOS = ("a3c", "impala", "dqn")


def saved_steps(run: Run) -> int:
    from a3c.policy.checkpoint import load_checkpoint

    path = run.model("last")
    return load_checkpoint(path).progress.steps if path.exists() else -1


def kill_and_resume(algo: str, kills: int, chance: random.Random) -> list[str]:
    """Each run resumes the one before. Returns the problems."""
    problems, steps, shared_files = [], -1, set(os.listdir("/dev/shm"))
    with tempfile.TemporaryDirectory() as temporary:
        for life in range(kills + 1):
            flags = "--resume run" if life else f"{FLAGS} --algo {algo}"
            with training(flags, folder=Path(temporary)) as run:
                # A higher count proves that the run has resumed and trains.
                run.wait_for(lambda run=run, steps=steps: saved_steps(run) > steps)
                if life < kills:
                    time.sleep(chance.uniform(0, 1.2))
                    run.process.kill()
                else:
                    run.process.terminate()
                run.process.wait()
                found = [
                    run.survivors(),
                    set(os.listdir("/dev/shm")) - shared_files,
                    run.unreadable_model(),
                ]
                problems += [f"kill {life + 1}: {problem}" for problem in found if problem]
                steps = saved_steps(run)
        models = sorted(path.name for path in run.model().parent.iterdir())
    return problems if models == ["best.pt", "last.pt"] else [*problems, f"left over: {models}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    chance, sound = random.Random(arguments.seed), True
    table_head("algorithm", "kills, each resumed", "problems")
    for number, algo in enumerate(ALGOS):
        kills = len(range(number, arguments.kills, len(ALGOS)))
        problems = kill_and_resume(algo, kills, chance)
        table_row(algo, kills, "; ".join(problems) or "none")
        sound = sound and not problems
    sys.exit(not sound)


if __name__ == "__main__":
    main()
