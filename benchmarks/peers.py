"""This project beside Stable-Baselines3, Sample Factory and the bare emulator, one after another.

The peers are installed on first use, each in its own virtual environment under peer/.
"""

import argparse
import contextlib
import json
import math
import os
import re
import select
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness import CORES, bare_speed, table_head, table_row, training
from peer.install import HERE, python_of

PONG = "PongNoFrameskip-v4"
NATURE = "--model nature --whiten false --bfloat16 false"
# The peers' network, and as many samples in each update and passes over them as they take.
OURS = {
    "a3c A3C": "--algo a3c",
    "a3c PPO": "--algo ppo",
    "a3c A3C, as SB3's A2C": f"--algo a3c {NATURE} --num-steps 5 --lr 7e-4",
    "a3c PPO, as the peers' PPO": f"--algo ppo {NATURE} --num-steps 64 --epochs 4 --minibatches 4",
}
ONE_PASS = "--async_rl=True --num_epochs=1 --num_batches_per_epoch=1 --rollout=32"
RACERS = ("SB3 A2C", "SB3 PPO", "Sample Factory")
CLASSIC = {"CartPole-v1": 475, "LunarLander-v3": 200}
PATIENCE = 4  # SB3 is stopped after this many times our seconds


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
    return (rises[-1].steps - rises[0].steps) / (rises[-1].seconds - rises[0].seconds)


def our_points(flags: str, seconds: float | None = None) -> tuple[list[Point], float]:
    with training(f"--env {PONG} {flags}") as run:
        if seconds:
            run.wait_for(lambda: run.latest("seconds") > seconds, pause=1)
        else:
            run.wait()
        rows = run.rows("train")
    return [
        Point(x["seconds"], x["steps"], x.get("train_reward", math.nan)) for x in rows
    ], run.wall


def pong(arguments: argparse.Namespace) -> None:
    """Our PPO plays to 18, and each peer gets as long. The rest run briefly, for their speed."""
    seed, curves = arguments.seeds[0], {}
    table_head("trainer", "seconds", "steps", "training score", "steps/s", "bare", "of bare")
    before, race = bare_speed(CORES), arguments.race
    for name in arguments.only or ["a3c PPO", *RACERS, "Sample Factory, one pass", *OURS]:
        if name in curves:
            continue
        if name == "a3c PPO":
            points, race = our_points(f"{OURS[name]} --seed {seed} --target-reward 18")
        elif name in OURS:
            points, _ = our_points(f"{OURS[name]} --seed {seed}", arguments.seconds)
        else:
            points, _ = follow(
                peer_command(name, seed), race if name in RACERS else arguments.seconds + 20
            )
        curves[name], after = points, bare_speed(CORES)
        bare, before, last = statistics.mean([before, after]), after, points[-1]
        progress = f"{last.seconds:.0f}", f"{last.steps:,}", f"{last.score:.1f}"
        table_row(
            name, *progress, f"{speed(points):,.0f}", f"{bare:,.0f}", f"{speed(points) / bare:.1%}"
        )
        arguments.curves.with_suffix(".json").write_text(json.dumps(curves))
    draw({name: curves[name] for name in ("a3c PPO", *RACERS) if name in curves}, arguments.curves)


def draw(curves: dict[str, list[Point]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.plot([x[0] for x in points], [x[2] for x in points], label=name, linewidth=2)
    axes.set(xlabel="seconds", ylabel="score of recent training games", xlim=0, ylim=(-22, 22))
    axes.set_title(f"Pong on {CORES} CPU cores", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=110)


def classic(arguments: argparse.Namespace) -> None:
    """PPO on both sides, from command to exit, until 10 greedy episodes meet the target."""
    table_head("env", "seed", "a3c steps", "a3c seconds", "SB3 steps", "SB3 seconds", "SB3 score")
    python = str(python_of("sb3"))
    for env in arguments.envs:
        target = CLASSIC[env]
        for seed in arguments.seeds:
            with training(f"--env {env} --algo ppo --target-reward {target} --seed {seed}") as run:
                ours = f"{run.wait().summary['steps']:,}", f"{run.wall:.1f}"
            command = [python, str(HERE / "run_sb3.py"), "ppo", env, str(seed), str(target)]
            points, seconds = follow(command, PATIENCE * run.wall)
            last = points[-1] if points else Point(0, 0, math.nan)
            took = f"{seconds:.1f}" if seconds else f"stopped at {PATIENCE * run.wall:.0f}"
            table_row(env, seed, *ours, f"{last.steps:,}", took, f"{last.score:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=["classic", "pong"], default=["classic", "pong"]
    )
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[1, 2, 3], help="Pong takes the first"
    )
    parser.add_argument("--seconds", type=float, default=40, help="of each run for speed alone")
    parser.add_argument("--envs", nargs="+", choices=CLASSIC, default=list(CLASSIC))
    parser.add_argument("--only", nargs="+", metavar="TRAINER", help="rows of the Pong table")
    parser.add_argument("--race", type=float, default=200, help="a peer's seconds, with --only")
    parser.add_argument("--curves", type=Path, default="peers.png", help="and a .json beside it")
    arguments = parser.parse_args()
    for peer in ("sb3", "sf"):
        python_of(peer)
    for part in arguments.parts:
        {"classic": classic, "pong": pong}[part](arguments)


if __name__ == "__main__":
    main()
