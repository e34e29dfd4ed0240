"""Each rule's gain: the suite with and without it, on the tasks where it is active.

    python benchmarks/ablation.py
    python benchmarks/ablation.py log-barrier --algos ppo

A gain is the mean over these tasks and the seeds, since an IQM would hide a rule that only one
task needs.
"""

import tempfile
from pathlib import Path

from suite import Side, iqm_with_interval, measure, paired_parser, print_tasks

from harness import results
from harness import suite_tasks as tasks

_ANY = "CartPole Pendulum Warehouse Taxi"
_GAMES = "Pong Breakout"
_IMAGES = f"{_GAMES} Boxing Forage Approach"
_CROWDED = "CartPole Pendulum LunarLander Hopper"
# The algorithm that measures each rule by default, the tasks, and any settings of both sides.
ABLATIONS = {
    "correlated-noise": ("a3c", "Acrobot MountainCar MountainCarContinuous KeyAndDoor Pendulum"),
    "log-barrier": ("a3c", "Acrobot MountainCar LunarLander Taxi Warehouse Tickets Orchard"),
    "std-bounds": ("a3c", "Pendulum MountainCarContinuous HalfCheetah"),
    "action-bounds-loss": ("ppo", "MountainCarContinuous Coasting"),
    "staggered-episodes": ("a3c", "Pendulum Warehouse Orchard"),
    "statistics-warmup": ("a3c", "CartPole Warehouse Thermostat"),
    "lr-decay": ("a3c", _ANY),
    "lr-cooldown": ("a3c", _ANY),
    "sparse-reward-phase": ("a3c", "MountainCar MountainCarContinuous Maze KeyAndDoor"),
    "count-bonus": ("a3c", "Maze KeyAndDoor Taxi"),
    "novelty-advantages": ("a3c", "Acrobot MountainCar MountainCarContinuous Coasting"),
    "adaptive-discount": ("a3c", "Pendulum LunarLander Hopper Taxi Orchard"),
    "long-traces": ("ppo", "Orchard HalfCheetah Swimmer", "workers=2"),
    "reward-centering": ("a3c", "CartPole Warehouse Thermostat Orchard"),
    "running-advantage-std": ("a3c", "CartPole Lottery Insurance"),
    "recent-statistics": ("a3c", "CartPole Warehouse Orchard"),
    "ordinal-actions": ("a3c", "Warehouse Tickets Sorting"),
    "kl-adaptive-lr": ("a3c", _ANY),
    "whitening": ("a3c", _ANY),
    "reward-normalization": ("dqn", "CartPole Thermostat"),
    "squared-error": ("dqn", "Lottery Insurance"),
    "static-step-downsampling": ("ddpg", "Puck"),
    "absorbing-reward": ("gail", "imitation"),
    "frozen-std": ("bc", "LunarLanderContinuous Thermostat"),
    "cautious-fine-tuning": ("bc", "MountainCar LunarLander LunarLanderContinuous"),
    "frame-differences": ("a3c", _GAMES),
    "reward-prediction": ("a3c", _IMAGES),
    "layerwise-lr": ("a3c", _IMAGES),
    "adaptive-lambda": ("a3c", f"{_GAMES} Boxing MsPacman"),
    "kl-lag-scaling": ("a3c", _CROWDED, "workers=16"),
    "mid-rollout-sync": ("ppo", "Pendulum Warehouse HalfCheetah Orchard", "workers=2"),
}


def main() -> None:
    parser = paired_parser(__doc__)
    parser.add_argument("rules", nargs="*", help="by default all")
    parser.add_argument("--algos", nargs="+", help="in place of each rule's own")
    options = parser.parse_args()
    table = results.Table("ablation", options.record)
    with tempfile.TemporaryDirectory() as scratch:
        for rule in options.rules or ABLATIONS:
            default, names, *common = ABLATIONS[rule]
            sides = [
                Side(" ".join(common + own), Path(scratch), options.cache)
                for own in ([f"without={rule}"], [])
            ]
            for algo in options.algos or [default]:
                suite = tasks.named(algo, names.split())
                without, whole = figures = [measure(x, suite, algo, options) for x in sides]
                print_tasks(suite, figures)
                gains = {
                    "Tasks": ", ".join(suite),
                    "Seeds": len(options.seeds),
                    "Gain at the end": iqm_with_interval(whole[0], without[0], cut=0),
                    "Gain over the run": iqm_with_interval(whole[1], without[1], cut=0),
                }
                table.add({"Rule": rule, "Algorithm": algo}, gains)


if __name__ == "__main__":
    main()
