"""What the defaults learn without tuning: steps to a score, and image envs in ten minutes."""

import argparse
import itertools
import math
import os
import statistics
from pathlib import Path

from scipy import stats

from harness import CORES, ROOT, results
from harness.emulator import bare_speed
from harness.runs import RELEASE, release_checkout, training

# The env's id, the target and the limit in steps.
CONTROL = {
    "CartPole": ("CartPole-v1", 475, 120_000),
    "Acrobot": ("Acrobot-v1", -100, 240_000),
    "MountainCar": ("MountainCar-v0", -120, 900_000),
    "MountainCarContinuous": ("MountainCarContinuous-v0", 90, 600_000),
    "Pendulum": ("Pendulum-v1", -200, 300_000),
    "LunarLander": ("LunarLander-v3", 200, 600_000),
    "BipedalWalker": ("BipedalWalker-v3", 280, 1_500_000),
    "Hopper": ("Hopper-v5", 2500, 2_100_000),
    "HalfCheetah": ("HalfCheetah-v5", 4000, 2_100_000),
    "Taxi": ("Taxi-v4", 7, 1_500_000),
    "DoorKey": ("minigrid:MiniGrid-DoorKey-8x8-v0", 0.9, 1_000_000),
}
SAC = {
    "HalfCheetah": ("HalfCheetah-v5", 4000, 200_000),
    "Hopper": ("Hopper-v5", 2000, 300_000),
}
GAMES = "Breakout", "Boxing", "SpaceInvaders", "MsPacman", "Qbert", "Seaquest"
# Aitchison et al. 2022: each game's weight, and its random and human scores.
ATARI_5 = {
    "BattleZone": (0.3820, 2360, 37187.5),
    "DoubleDunk": (0.0679, -18.55, -16.4),
    "NameThisGame": (0.3108, 2292.35, 8049),
    "Phoenix": (0.1241, 761.4, 7242.6),
    "Qbert": (0.0805, 163.88, 13455),
}
TESTS = 40  # within a limit
COST = 3e6  # ten minutes where the bare emulator makes 5,000 steps a second
SCORED_EPISODES, TRACKS, SCORING_SEED = 30, 16, 1000


def control(table: results.Table, arguments: argparse.Namespace) -> None:
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "benchmarks"), str(ROOT)])
    for algo in arguments.algos:
        cases = SAC if algo == "sac" else CONTROL
        for name in arguments.envs or cases:
            env, target, limit = cases[name]
            flags = f"""--env harness.unnamed:make --env-kwargs '{{"id": "{env}"}}' -w 2"""
            flags += f" --algo {algo} --target-reward {target} --max-steps {limit}"
            flags += f" --eval-every-steps {limit // TESTS} --eval-average 0.05"
            for seed in arguments.seeds or (1, 2, 3):
                with training(f"{flags} --seed {seed}") as run:
                    summary, tests = run.wait().summary, run.rows("test")
                figures = {
                    "Reached": summary["stop_reason"] == "target_reward",
                    "Steps": tests[-1]["steps"],
                    "Best test": summary["best_reward"],
                }
                table.add({"Env": name, "Target": target, "Algorithm": algo}, figures, seed)


def atari(table: results.Table, arguments: argparse.Namespace) -> None:
    import a3c

    for algo in arguments.algos:
        recorded = results.read("atari") if arguments.record else []
        scores = {
            row["case"]["Game"]: row["figures"]["Score"]
            for row in recorded
            if row["case"]["Algorithm"] == algo
        }
        for game in arguments.envs or GAMES:
            for seed in arguments.seeds or (1,):
                flags = f"--env ALE/{game}-v5 --algo {algo} --seed {seed}"
                folder = arguments.keep and arguments.keep / f"{game}-{algo}-{seed}"
                before = bare_speed(CORES)
                with training(f"{flags} --max-time {COST / before:.0f}", folder=folder) as run:
                    steps = run.wait().summary["steps"]
                    cost = run.wall * statistics.mean([before, bare_speed(CORES)])
                    scores[game] = a3c.evaluate(
                        run.model(), SCORED_EPISODES, seed=SCORING_SEED
                    ).mean
                figures = {"Score": scores[game], "Steps": steps, "Seconds": run.wall, "Cost": cost}
                table.add({"Game": game, "Algorithm": algo}, figures, seed)
        if scores.keys() >= ATARI_5.keys():
            index = results.Table("atari-5", arguments.record)
            index.add({"Algorithm": algo}, {"Atari-5 index": atari_5(scores)})


def car_racing(table: results.Table, arguments: argparse.Namespace) -> None:
    """An image env that is not Atari, beside the last release. All models drive the same tracks."""
    import a3c

    with release_checkout() as release:
        sides = {"now": ROOT, RELEASE: release}
        for algo, seed in itertools.product(arguments.algos, arguments.seeds or (1,)):
            limit = f"--max-time {COST / bare_speed(CORES):.0f}"
            returns, steps = {}, {}
            for side, root in sides.items():
                flags = f"--env CarRacing-v3 --algo {algo} --seed {seed} {limit}"
                folder = arguments.keep and arguments.keep / f"CarRacing-{algo}-{side}-{seed}"
                with training(flags, folder=folder, root=root) as run:
                    steps[side] = run.wait().summary["steps"]
                    returns[side] = a3c.evaluate(run.model(), TRACKS, seed=SCORING_SEED).returns
            table.add({"Algorithm": algo}, paired_figures(returns, steps), seed)


def paired_figures(returns: dict[str, list[float]], steps: dict[str, int]) -> dict[str, object]:
    """Each side's mean, and the gain with its 95% interval over the tracks."""
    low, high = stats.ttest_rel(returns["now"], returns[RELEASE]).confidence_interval()
    return {
        "Score": statistics.mean(returns["now"]),
        f"Score, {RELEASE}": statistics.mean(returns[RELEASE]),
        "Gain": f"{(low + high) / 2:+.0f} ({low:.0f} to {high:.0f})",
        "Steps": steps["now"],
        f"Steps, {RELEASE}": steps[RELEASE],
    }


def atari_5(scores: dict[str, float]) -> float:
    logs = (
        weight * math.log10(1 + max(100 * (scores[game] - random) / (human - random), 0))
        for game, (weight, random, human) in ATARI_5.items()
    )
    return 10 ** sum(logs) - 1


def main() -> None:
    parts = {"control": control, "atari": atari, "car-racing": car_racing}
    parser = results.parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("envs", nargs="*", help=f"Atari games, or of {', '.join(CONTROL)}")
    parser.add_argument("--algos", nargs="+", default=["ppo", "a3c"], help="each may add flags")
    parser.add_argument("--seeds", type=int, nargs="+", help="three for control, else one")
    parser.add_argument("--keep", type=Path, help="a new folder for the ten-minute runs")
    arguments = parser.parse_args()
    parts[arguments.part](results.Table(arguments.part, arguments.record), arguments)


if __name__ == "__main__":
    main()
