"""a3c beside Stable-Baselines3, SBX, Sample Factory and the bare emulator, one after another.

The peers are installed on first use, each in its own virtual environment under harness/.
"""

import argparse
import contextlib
import math
import os
import re
import select
import signal
import statistics
import subprocess
import tempfile
import time
from typing import NamedTuple

from harness import CORES, results
from harness.emulator import bare_speed
from harness.peer_envs import HERE, python_of
from harness.runs import training

PONG = "PongNoFrameskip-v4"
NATURE = "--model nature --whiten false --bfloat16 false"
# The peers' network, and as many samples in each update and passes over them as they take.
OURS = {
    "a3c A3C, as SB3's A2C": f"--algo a3c {NATURE} --num-steps 5 --lr 7e-4",
    "a3c PPO, as the peers' PPO": f"--algo ppo {NATURE} --num-steps 64 --epochs 4 --minibatches 4",
}
ONE_PASS = "--async_rl=True --num_epochs=1 --num_batches_per_epoch=1 --rollout=32"
PEERS = ("SB3 A2C", "SB3 PPO", "Sample Factory", "Sample Factory, one pass")
# In RL Baselines3 Zoo's logs, the mean of 20 training episodes first reaches 18 after these steps.
STEPS_TO_18 = {"SB3 A2C": 6.4e6, "SB3 PPO": 2.0e6}
START_UP = 25  # seconds that a peer gets on top
RACES = {
    "ppo-cartpole": ("CartPole-v1", 475),
    "ppo-lunarlander": ("LunarLander-v3", 200),
    "ars-cartpole": ("CartPole-v1", 475),
    "ars-swimmer": ("Swimmer-v5", 300),
    "sac-halfcheetah": ("HalfCheetah-v5", 4000),
}
PATIENCE = 4  # a peer is stopped after this many times our seconds


class Point(NamedTuple):
    seconds: float  # since the command
    steps: int
    score: float


def peer_command(name: str, seed: int) -> list[str]:
    if name.startswith("SB3"):
        return [str(python_of("sb3")), str(HERE / "run_sb3.py"), name[4:].lower(), PONG, str(seed)]
    module = "sf_examples.atari.train_atari"
    flags = f"--env=atari_pong --device=cpu --seed={seed} {ONE_PASS if 'one pass' in name else ''}"
    return [str(python_of("sf")), "-m", module, *flags.split()]


def parse(line: str, seconds: float, points: list[Point]) -> None:
    if found := re.match(r"progress (\d+) (\S+)", line):
        points.append(Point(seconds, int(found[1]), float(found[2])))
    elif found := re.search(r"Total num frames: (\d+)", line):
        points.append(Point(seconds, int(found[1]) // 4, math.nan))
    elif points and (found := re.search(r"Avg episode reward: \[\(0, '(\S+)'", line)):
        points[-1] = points[-1]._replace(score=float(found[1]))


def follow(command: list[str], limit: float) -> tuple[list[Point], float | None]:
    """A peer's progress, and its seconds from command to exit if it ended within the limit."""
    points: list[Point] = []
    began, text = time.monotonic(), ""
    with tempfile.TemporaryDirectory() as folder:
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, cwd=folder, start_new_session=True, **output)
        try:
            while (left := began + limit - time.monotonic()) > 0:
                if not select.select([process.stdout], [], [], left)[0]:
                    continue
                if not (more := os.read(process.stdout.fileno(), 65536).decode(errors="replace")):
                    if process.wait():
                        raise SystemExit(f"{command} failed:\n{text[-3000:]}")
                    return points, time.monotonic() - began
                unfinished, text = text.rpartition("\n")[2], text + more
                for line in (unfinished + more).split("\n")[:-1]:
                    parse(line, time.monotonic() - began, points)
            return points, None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def speed(points: list[Point]) -> float:
    """After start-up: from the first rise of the count to the last."""
    rises = [
        b for a, b in zip([Point(0, 0, 0), *points], points, strict=False) if b.steps > a.steps
    ]
    if len(rises) < 2:
        raise SystemExit("A trainer reported too little progress to time; raise --seconds.")
    return (rises[-1].steps - rises[0].steps) / (rises[-1].seconds - rises[0].seconds)


def our_points(flags: str, seconds: float) -> list[Point]:
    with training(flags) as run:
        run.wait_for(lambda: run.latest("seconds") > seconds, pause=1)
        rows = run.rows("train")
    return [Point(x["seconds"], x["steps"], x.get("train_reward", math.nan)) for x in rows]


def pong(table: results.Table, arguments: argparse.Namespace) -> None:
    """Steps a second after start-up. Ours include the tester."""
    seed = arguments.seeds[0]
    for name in arguments.only or [*OURS, *PEERS]:
        command = None if name in OURS else peer_command(name, seed)
        before = bare_speed(CORES)
        if command:
            points, _ = follow(command, arguments.seconds + START_UP)
        else:
            points = our_points(f"--env {PONG} {OURS[name]} --seed {seed}", arguments.seconds)
        rate = speed(points)
        share = rate / statistics.mean([before, bare_speed(CORES)])
        minutes = STEPS_TO_18[name] / rate / 60 if name in STEPS_TO_18 else None
        figures = {"Steps/s": rate, "Of the bare emulator": f"{share:.1%}"}
        table.add({"Trainer": name}, figures | {"Minutes to 18, computed": minutes})


def races(table: results.Table, arguments: argparse.Namespace) -> None:
    """From command to exit, until 10 greedy episodes meet the target."""
    for name in arguments.cases:
        algo, (env, target) = name.partition("-")[0], RACES[name]
        python = str(python_of("sbx" if algo == "sac" else "sb3"))
        for seed in arguments.seeds:
            flags = f"--env {env} --algo {algo} --target-reward {target} --max-steps 2M"
            with training(f"{flags} --seed {seed}") as run:
                summary = run.wait().summary
            command = [python, str(HERE / "run_sb3.py"), algo, env, str(seed), str(target)]
            points, seconds = follow(command, PATIENCE * run.wall)
            last = points[-1] if points else Point(0, 0, math.nan)
            figures = {
                "Our steps": summary["steps"],
                "Our seconds": run.wall,
                "Our score": summary["best_reward"],
                "Their steps": last.steps,
                "Their seconds": seconds or f"over {PATIENCE * run.wall:.0f}",
                "Their score": last.score,
            }
            table.add({"Case": name, "Target": target}, figures, seed)


def main() -> None:
    parts = {part.__name__: part for part in (races, pong)}
    parser = results.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="Pong takes one")
    parser.add_argument("--seconds", type=float, default=75, help="of each timed run")
    parser.add_argument("--cases", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--only", nargs="+", metavar="TRAINER", help="rows of the Pong table")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](results.Table(f"peers-{name}", arguments.record), arguments)


if __name__ == "__main__":
    main()
