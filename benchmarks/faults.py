"""Kill, stop, poison and hang up on real runs, and check that nothing is lost."""

import argparse
import contextlib
import itertools
import math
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

COMMON = "--timeout 5 --checkpoint-interval 0.5 --max-restarts 100 --max-time 10m"
ENVS = dict.fromkeys(("a3c", "ppo", "impala"), "Fragile-v0") | {"sac": "SteeredFragile-v0"}
TARGET = 475
# Saving without a pause makes it likely that a kill cuts a write.
SAVING = "--env CartPole-v1 --backend gymnasium --workers 1 --checkpoint-interval 0.01"
HAVE_ENVS = ("a3c worker", "a3c actor", "a3c tester")
SIGNALS = {"kill": signal.SIGKILL, "stop": signal.SIGSTOP}


def is_victim(pid: int, name: str) -> bool:
    """A child with a job, or the server that forks them."""
    with contextlib.suppress(OSError):
        return name.startswith("a3c ") or "forkserver" in Path(f"/proc/{pid}/cmdline").read_text()
    return False


class Saboteur:
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self.faults: Counter[str] = Counter()  # those that were delivered
        self.struck: dict[int, str] = {}

    def strike(self, run: Run) -> None:
        children = {pid: name for pid, name in run.members().items() if is_victim(pid, name)}
        if not (whole := sorted(children.keys() - self.struck.keys())):
            return
        pid = self._chance.choice(whole)
        kind = self._chance.choices([*SIGNALS, "poison", "deletion"], (3, 3, 7, 1))[0]
        if kind == "poison" and not children[pid].startswith(HAVE_ENVS):
            kind = "kill"
        if kind == "deletion":
            shutil.rmtree(run.folder / "logs", ignore_errors=True)
            self.faults[kind] += 1
        elif kind == "poison":
            self.faults[kind] += self._poison(run, pid)
        else:
            self.struck[pid] = kind
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, SIGNALS[kind])
                self.faults[kind] += 1

    def _poison(self, run: Run, pid: int) -> bool:
        draft, poison = run.folder / "draft", fragile.poison_file(run.folder, pid)
        draft.write_text(self._chance.choice(fragile.POISONS))
        draft.rename(poison)
        time.sleep(0.5)
        try:
            poison.unlink()
        except FileNotFoundError:
            return True
        return False


def leftovers(run: Run, saboteur: Saboteur) -> tuple[int, int, str | None]:
    """Envs that were not closed, programs that still run, and what is wrong with the models.

    No process can close its envs after SIGKILL, so for those only the programs count.
    """
    programs = len(run.survivors())
    left = [x for x in fragile.open_envs(run.folder) if saboteur.struck.get(x) != "kill"]
    return len(left), programs, run.unreadable_model()


def inject_and_resume(
    flags: str, faults: int, saboteur: Saboteur, folder: Path
) -> dict[str, object]:
    """Inject faults and send SIGHUP. The resumed run must then reach the target."""
    shutil.copy(fragile.__file__, folder)
    with training(flags, folder=folder) as run:
        run.wait_for(lambda: run.latest("steps"))
        while run.process.poll() is None and saboteur.faults.total() < faults - 1:
            saboteur.strike(run)
            time.sleep(0.4)
        run.process.send_signal(signal.SIGHUP)
        saboteur.faults["hang-up"] += 1
        status = run.process.wait(120)
        first, summary = leftovers(run, saboteur), run.summary
        problems = [first[2], status != 128 + signal.SIGHUP and f"status {status} after SIGHUP"]
        problems.append(saved_steps(run) != summary["steps"] and "the last steps were not saved")
    for marker in folder.glob("open-*"):
        marker.unlink()
    with training(f"--resume run --target-reward {TARGET}", folder=folder) as run:
        run.process.wait(900)  # past --max-time, so it raises on a deadlock
        second, end = leftovers(run, saboteur), run.summary
        problems += [second[2], end["stop_reason"] != "target_reward" and end["stop_reason"]]
    return {
        "Restarts": summary["restarts"],
        f"Steps to {TARGET}": end["steps"],
        "Envs left open": first[0] + second[0],
        "Programs left": first[1] + second[1],
        "Problems": "; ".join(filter(None, problems)) or "none",
    }


def children(table: results.Table, arguments: argparse.Namespace) -> bool:
    """Inject random faults in workers, actors, learners, testers and the fork server."""
    cases, passed = list(itertools.product(arguments.algos, arguments.workers)), True
    for seed, (algo, workers) in enumerate(cases, arguments.seed):
        saboteur = Saboteur(random.Random(seed))
        flags = f"--env fragile:{ENVS[algo]} --algo {algo} -w {workers} --seed {seed} {COMMON}"
        with tempfile.TemporaryDirectory() as folder:
            outcome = inject_and_resume(
                flags, math.ceil(arguments.faults / len(cases)), saboteur, Path(folder)
            )
            if (
                outcome["Envs left open"]
                or outcome["Programs left"]
                or outcome["Problems"] != "none"
            ):
                passed = False
                print((Path(folder) / "output").read_text())
        kinds = ("kill", "stop", "poison", "deletion", "hang-up")
        counts = {f"{kind.capitalize()}s": saboteur.faults[kind] for kind in kinds}
        table.add({"Algorithm": algo, "Workers": workers}, counts | outcome)
    return passed


def saved_steps(run: Run) -> int:
    from a3c.models.checkpoint import load_checkpoint

    path = run.model("last")
    return load_checkpoint(path).progress.steps if path.exists() else -1


def shared_memory_files() -> set[str]:
    """Those that Python or torch could have made."""
    return {x for x in os.listdir("/dev/shm") if x.startswith(("psm_", "torch_", "sem.mp-"))}


def kill_and_resume(algo: str, kills: int, chance: random.Random) -> list[str]:
    """Each run resumes the one before. Returns the problems."""
    problems, steps, shared_files = [], -1, shared_memory_files()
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
                    shared_memory_files() - shared_files,
                    run.unreadable_model(),
                ]
                problems += [f"kill {life + 1}: {problem}" for problem in found if problem]
                steps = saved_steps(run)
        files = set(run.model().parent.iterdir()) - set(run.model().parent.glob("replay-*.npz"))
        models = sorted(path.name for path in files)
    return problems if models == ["best.pt", "last.pt"] else [*problems, f"left over: {models}"]


def sigkill(table: results.Table, arguments: argparse.Namespace) -> bool:
    """Kill the main process at random moments after its first save."""
    chance, passed = random.Random(arguments.seed), True
    for algo in ("a3c", "impala", "dqn"):
        problems = kill_and_resume(algo, arguments.kills, chance)
        figures = {"Kills": arguments.kills, "Problems": "; ".join(problems) or "none"}
        table.add({"Algorithm": algo}, figures)
        passed = passed and not problems
    return passed


def main() -> None:
    parts = {part.__name__: part for part in (children, sigkill)}
    parser = results.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--faults", type=int, default=300, help="among children, in all")
    parser.add_argument("--algos", nargs="+", choices=ENVS, default=list(ENVS))
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--kills", type=int, default=5, help="of each algorithm's main process")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    passed = [parts[x](results.Table(x, arguments.record), arguments) for x in arguments.parts]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
