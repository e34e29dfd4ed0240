"""Train a model to ship, score it on 100 new games, and put it in trained_models/pretrained/."""

import argparse
import dataclasses
import tempfile
from pathlib import Path

from harness import ROOT, table_head, table_row, training

# After a semicolon the run is resumed with more flags.
RECIPES = {
    "PongNoFrameskip-v4": "--algo ppo --max-steps 360k",
    "BreakoutNoFrameskip-v4": "--algo ppo --max-steps 3.6M",
    "SpaceInvadersNoFrameskip-v4": "--algo ppo --max-steps 1.8M; -ec 0.001 --max-steps 2.3M",
    "MsPacmanNoFrameskip-v4": "--algo ppo --max-steps 1.1M",
    "CartPole-v1": "--algo ppo --max-steps 100k --save-max",
    "LunarLander-v3": "--algo ppo --max-steps 600k --eval-episodes 30",
    "FetchPush-v4": "--algo ddpg --her --max-steps 280k --eval-episodes 50",
}
GREEDY = ("PongNoFrameskip-v4",)  # Atari models otherwise sample their actions
GAMES, SCORING_SEED = 100, 1000


def ship(env: str, model: Path, folder: Path) -> None:
    import a3c
    from a3c.policy.checkpoint import load_checkpoint

    checkpoint = load_checkpoint(model)
    if checkpoint.settings.env != env:
        raise SystemExit(f"{model} was trained on {checkpoint.settings.env}; name that ENV alone")
    if env in GREEDY:
        settings = dataclasses.replace(checkpoint.settings, eval_greedy=True)
        checkpoint = dataclasses.replace(checkpoint, settings=settings)
    scores = a3c.evaluate(model, GAMES, seed=SCORING_SEED, greedy=checkpoint.settings.eval_greedy)
    path = folder / f"{env}.pt"
    dataclasses.replace(checkpoint, score=scores.log_fields(), optimizer=None).save(path)
    success = "" if scores.success_rate is None else f", {scores.success_rate:.0%} success"
    table_row(
        env,
        checkpoint.settings.seed,
        f"{checkpoint.progress.steps:,}",
        f"{checkpoint.progress.seconds:,.0f}",
        f"{scores.mean:,.1f} ± {scores.std:,.1f}{success}",
        f"{path.stat().st_size / 1e6:.2f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="+", choices=RECIPES, metavar="ENV")
    parser.add_argument("--model", type=Path, help="take this best.pt, already trained")
    parser.add_argument("--out", type=Path, default=ROOT / "trained_models/pretrained")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    table_head("env", "seed", "steps", "seconds", f"{GAMES} new games", "MB")
    for env in arguments.envs:
        if arguments.model:
            ship(env, arguments.model, arguments.out)
            continue
        with tempfile.TemporaryDirectory() as folder:
            for flags in RECIPES[env].replace(";", "; --resume run").split(";"):
                with training(f"--env {env} {flags}", folder=Path(folder)) as run:
                    run.wait()
            ship(env, run.model(), arguments.out)


if __name__ == "__main__":
    main()
