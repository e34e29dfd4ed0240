"""Kill, stop and poison the processes of real runs, and check that nothing is lost."""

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

from harness import fragile, results
from harness.runs import Run, training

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
# Saving without a pause makes it likely that a kill cuts a write.
SAVING = "--env CartPole-v1 --backend gymnasium --workers 1 --checkpoint-interval 0.01"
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


def children(table: results.Table, arguments: argparse.Namespace) -> bool:
    """Random faults in workers, actors, learners, testers and the fork server."""
    chance, total, sound = random.Random(arguments.seed), 0, True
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
        counts = {f"{kind.title()}s": faults[kind] for kind in ("kill", "stop", "poison")}
        ending = {"Restarts": summary["restarts"], "Ended by": summary["stop_reason"]}
        table.add({"Run": name}, counts | ending | {"Problems": problem or "none"}, seed)
    return sound


def saved_steps(run: Run) -> int:
    from a3c.models.checkpoint import load_checkpoint

    path = run.model("last")
    return load_checkpoint(path).progress.steps if path.exists() else -1


def kill_and_resume(algo: str, kills: int, chance: random.Random) -> list[str]:
    """Each run resumes the one before. Returns the problems."""
    problems, steps, shared_files = [], -1, set(os.listdir("/dev/shm"))
    with tempfile.TemporaryDirectory() as temporary:
        for life in range(kills + 1):
            flags = "--resume run" if life else f"{SAVING} --algo {algo}"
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


def sigkill(table: results.Table, arguments: argparse.Namespace) -> bool:
    """The main process, at random moments after its first save."""
    chance, sound = random.Random(arguments.seed), True
    for algo in ("a3c", "impala", "dqn"):
        problems = kill_and_resume(algo, arguments.kills, chance)
        figures = {"Kills": arguments.kills, "Problems": "; ".join(problems) or "none"}
        table.add({"Algorithm": algo}, figures)
        sound = sound and not problems
    return sound


def main() -> None:
    parts = {part.__name__: part for part in (children, sigkill)}
    parser = results.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--faults", type=int, default=50, help="among children, at least")
    parser.add_argument("--per-run", type=int, default=25, help="at most")
    parser.add_argument("--kills", type=int, default=5, help="of each algorithm's main process")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    sound = [parts[x](results.Table(x, arguments.record), arguments) for x in arguments.parts]
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
