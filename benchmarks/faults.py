"""Kill, stop and poison random processes of real runs, and check how each run ends."""

import argparse
import contextlib
import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import fragile
from harness import Run, table_head, table_row, training

COMMON = (
    "--env fragile:Fragile-v0 --workers 2 --target-reward 475 --max-time 4m "
    "--timeout 2 --checkpoint-interval 0.2"
)
# Only the last may end with status 1, the cause and a model.
CASES = {
    "Hogwild PPO": "--algo ppo --max-restarts 100",
    "actor-learner": "--algo impala --max-restarts 100",
    "off-policy": "--algo dqn --max-restarts 100",
    "Hogwild A3C": "--algo a3c --max-restarts 100",
    "one restart": "--algo a3c --max-restarts 1",
}
HAVE_ENVS = ("a3c worker", "a3c actor", "a3c tester")
SIGNALS = {"kill": signal.SIGKILL, "stop": signal.SIGSTOP}


def is_victim(pid: int, name: str) -> bool:
    """A child with a job, or the server that forks them."""
    with contextlib.suppress(OSError):
        return name.startswith("a3c ") or "forkserver" in Path(f"/proc/{pid}/cmdline").read_text()
    return False


def strike(run: Run, chance: random.Random, struck: set[int]) -> str | None:
    """One fault in a random child. Returns its kind, if it took hold."""
    children = {pid: name for pid, name in run.members().items() if is_victim(pid, name)}
    if not (whole := sorted(children.keys() - struck)):
        return None
    pid, kind = chance.choice(whole), chance.choice([*SIGNALS, "poison"])
    if kind in SIGNALS or not children[pid].startswith(HAVE_ENVS):
        kind = kind if kind in SIGNALS else "kill"
        struck.add(pid)
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, SIGNALS[kind])
            return kind
        return None
    draft, poison = run.folder / "draft", fragile.poison_file(run.folder, pid)
    draft.write_text(chance.choice(fragile.POISONS))
    draft.rename(poison)
    time.sleep(0.3)
    try:
        poison.unlink()
    except FileNotFoundError:
        return kind
    return None


def verdict(run: Run, spare_restarts: bool) -> str | None:
    """What is wrong with the way that the run ended."""
    status, summary = run.process.returncode, run.summary
    reached = status == 0 and summary["stop_reason"] == "target_reward"
    gave_up = status == 1 and "--max-restarts" in summary["error"]
    if not (reached or (gave_up and not spare_restarts)):
        return f"status {status}, {summary['stop_reason']}, {summary['error']}"
    if orphans := run.survivors():
        return f"orphans: {orphans}"
    return run.unreadable_model()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="in all, at least")
    parser.add_argument("--per-run", type=int, default=25, help="at most")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    chance, total, sound = random.Random(arguments.seed), 0, True
    table_head("run", "kills", "stops", "poisons", "restarts", "ended by", "seconds", "problem")
    for number, (name, flags) in enumerate(itertools.cycle(CASES.items())):
        if total >= arguments.faults and number >= len(CASES):
            break
        faults: Counter[str] = Counter()
        struck: set[int] = set()
        with tempfile.TemporaryDirectory() as temporary:
            shutil.copy(fragile.__file__, temporary)
            seed = arguments.seed + number
            with training(f"{COMMON} {flags} --seed {seed}", folder=Path(temporary)) as run:
                run.wait_for(lambda: any(row["steps"] for row in run.rows("train")))
                while run.process.poll() is None and faults.total() < arguments.per_run:
                    faults.update(filter(None, [strike(run, chance, struck)]))
                    time.sleep(chance.uniform(0.2, 0.8))
                run.process.wait(300)  # past --max-time, so it raises on a deadlock
                problem, summary = verdict(run, "--max-restarts 100" in flags), run.summary
        total, sound = total + faults.total(), sound and not problem
        counts = [faults[kind] for kind in ("kill", "stop", "poison")]
        ending = summary["stop_reason"], f"{summary['seconds']:.0f}", problem or "none"
        table_row(name, *counts, summary["restarts"], *ending)
    print(f"\n{total} faults")
    sys.exit(not sound)


if __name__ == "__main__":
    main()
