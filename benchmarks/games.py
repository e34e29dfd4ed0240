"""The default Atari recipe on several games, for a fixed number of steps. Use it to tune."""

import argparse
import math
import statistics
from pathlib import Path
from typing import Any

from harness import table_head, table_row, training

GAMES = [
    "BreakoutNoFrameskip-v4",
    "SpaceInvadersNoFrameskip-v4",
    "MsPacmanNoFrameskip-v4",
    "ALE/Qbert-v5",  # with sticky actions
]
PARTS = 4


def curve(rows: list[dict[str, Any]]) -> list[float]:
    """The mean training score in each part of the run. It is far less noisy than one test."""
    parts: list[list[float]] = [[] for _ in range(PARTS)]
    for row in rows:
        if "train_reward" in row:
            parts[PARTS * row["steps"] // (rows[-1]["steps"] + 1)].append(row["train_reward"])
    return [statistics.mean(scores) if scores else math.nan for scores in parts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=GAMES, metavar="ENV")
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--steps", default="300k")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--flags", default="", help="more flags for main.py")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs there")
    arguments = parser.parse_args()
    table_head("game", "seed", "training score by quarter", "final test", "seconds")
    for game in arguments.games:
        for seed in arguments.seeds:
            flags = f"--env {game} --algo {arguments.algo} --max-steps {arguments.steps}"
            name = f"{game.removeprefix('ALE/')}-{seed}"
            folder = arguments.keep and arguments.keep.resolve() / name
            with training(f"{flags} --seed {seed} {arguments.flags}", folder=folder) as run:
                scores = "; ".join(f"{score:,.1f}" for score in curve(run.wait().rows("train")))
                final = run.rows("test")[-1]["reward_mean"]
                table_row(game, seed, scores, f"{final:,.1f}", f"{run.wall:.0f}")


if __name__ == "__main__":
    main()
