"""A3C's training steps a second on every core, for each back end and batch of envs."""

import argparse
import json
import tempfile

from harness import CORES, table_head, table_row

# Back ends, and steps enough for a second or two.
CASES = {
    "PongNoFrameskip-v4": (("ale", "gymnasium", "envpool"), 1500),
    "CartPole-v1": (("gymnasium", "envpool"), 12_000),
    "LunarLander-v3": (("gymnasium", "envpool"), 8000),
    "HalfCheetah-v5": (("gymnasium", "envpool"), 6000),
}


def speed(env: str, backend: str, envs: int, steps: int) -> float:
    import a3c  # from the checkout, which the harness puts on the path

    with tempfile.TemporaryDirectory() as folder:
        result = a3c.train(
            env,
            backend=backend,
            envs_per_worker=envs,
            max_steps=int(CORES * steps * min(envs / 16, 2) ** 0.7),
            eval_episodes=1,
            eval_interval="1h",
            log_dir=f"{folder}/logs",
            save_model_dir=f"{folder}/models",
            quiet=True,
        )
        spent = json.loads((result.log_dir / "summary.json").read_text())["time_spent"]
    # The workers' own clocks leave out start-up, which would swamp so short a run.
    return float(CORES * result.steps / sum(spent[x] for x in ("env", "acting", "learning")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 4, 16, 64])
    arguments = parser.parse_args()
    table_head("env", "back end", *(f"{size} envs" for size in arguments.sizes))
    for env in arguments.envs:
        backends, steps = CASES[env]
        for backend in backends:
            speeds = [speed(env, backend, size, steps) for size in arguments.sizes]
            table_row(env, backend, *(f"{x:,.0f}" for x in speeds))


if __name__ == "__main__":
    main()
