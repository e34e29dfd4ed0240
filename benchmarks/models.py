"""The shipped models: score them on new games, or with --train replace them first."""

import dataclasses
import functools
from pathlib import Path

from harness import ROOT, results
from harness.runs import training

FOLDER = ROOT / "trained_models/pretrained"
RECIPES = {
    "ALE/Pong-v5": "--algo ppo --seed 2 --target-reward 19 --max-steps 2M",
    "ALE/Breakout-v5": "--algo a3c --max-steps 3.5M",
    # Those of untuned.py, which stops by the clock, at about these steps.
    "ALE/Boxing-v5": "--algo a3c --max-steps 950k",
    "ALE/MsPacman-v5": "--algo ppo --max-steps 830k",
    "ALE/Qbert-v5": "--algo a3c --model small --max-steps 1.03M",
    "ALE/Seaquest-v5": "--algo a3c --max-steps 1.21M",
    "ALE/SpaceInvaders-v5": "--algo a3c --max-steps 1.17M",
    "CartPole-v1": "--algo ppo --max-steps 100k --save-max",
    "LunarLander-v3": "--algo ppo --max-steps 600k --eval-episodes 30",
    "FetchPush-v4": "--algo ddpg --her --max-steps 280k --eval-episodes 50",
    "classic/connect_four_v3": "--algo ppo --max-steps 1M",
}
GAMES, GAMES_WITHOUT_STICKY_ACTIONS, SCORING_SEED = 100, 30, 1000


def file_of(env: str) -> Path:
    return FOLDER / f"{env.rpartition('/')[2]}.pt"


def train_and_ship(env: str) -> None:
    with training(f"--env {env} {RECIPES[env]}") as run:
        ship(env, run.wait().model())


def ship(env: str, trained: Path) -> None:
    from a3c.models.checkpoint import load_checkpoint

    load_checkpoint(trained).save(path := file_of(env))
    dataclasses.replace(load_checkpoint(path), score=score(env).log_fields()).save(path)


@functools.cache
def score(env: str):
    import a3c

    return a3c.evaluate(file_of(env), GAMES, seed=SCORING_SEED)


def score_without_sticky_actions(env: str) -> str:
    """An Atari model's score on the NoFrameskip-v4 id of its game."""
    import a3c

    other = f"{env.removeprefix('ALE/').removesuffix('-v5')}NoFrameskip-v4"
    scores = a3c.evaluate(file_of(env), GAMES_WITHOUT_STICKY_ACTIONS, env=other, seed=SCORING_SEED)
    return f"{scores.mean:,.1f} ± {scores.std:,.1f}"


def main() -> None:
    parser = results.parser(__doc__)
    parser.add_argument("envs", nargs="*", default=list(RECIPES), help=", ".join(RECIPES))
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--take", type=Path, metavar="MODEL", help="ship this file for one env")
    arguments = parser.parse_args()
    if arguments.take and len(arguments.envs) != 1:
        parser.error("--take needs one env")
    from a3c.models.checkpoint import load_checkpoint

    table = results.Table("models", arguments.record)
    for env in arguments.envs:
        if arguments.take:
            ship(env, arguments.take)
        elif arguments.train:
            train_and_ship(env)
        model, scores = load_checkpoint(file_of(env)), score(env)
        success = "" if scores.success_rate is None else f", {scores.success_rate:.0%} success"
        figures = {
            "Algorithm": model.settings.algo,
            "Steps": f"{model.progress.steps:,}",
            "Mean ± std": f"{scores.mean:,.1f} ± {scores.std:,.1f}{success}",
        }
        if model.task.atari:
            figures["Without sticky actions"] = score_without_sticky_actions(env)
        table.add({"Env": env}, figures)


if __name__ == "__main__":
    main()
