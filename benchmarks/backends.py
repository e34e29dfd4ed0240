"""A3C's training steps a second on every core, for each back end and batch of envs."""

import argparse
import json
import statistics
import tempfile
import time

import numpy as np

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


def step_costs(env: str, backends: tuple[str, ...]) -> dict[str, float]:
    """Microseconds for one env's step, in a batch of 16. Taking turns cancels drift."""
    from a3c.runtime.compute import one_thread
    from a3c.runtime.plan import make_plan

    batches = {name: make_plan({"env": env, "backend": name}).envs(range(16)) for name in backends}
    times: dict[str, list[float]] = {name: [] for name in backends}
    with one_thread(0):
        for envs in batches.values():
            envs.reset()
        for turn in range(200):
            for name, envs in batches.items():
                actions = np.full((16, envs.action_codec.width), turn % 2)
                began = time.perf_counter()
                envs.step(actions)
                times[name].append(time.perf_counter() - began)
    return {name: statistics.median(times[name]) / 16 * 1e6 for name in backends}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--sizes", type=int, nargs="*", default=[1, 4, 16, 64])
    arguments = parser.parse_args()
    table_head("env", "back end", "µs a step", *(f"{size} envs" for size in arguments.sizes))
    for env in arguments.envs:
        backends, steps = CASES[env]
        for backend, cost in step_costs(env, backends).items():
            speeds = [speed(env, backend, size, steps) for size in arguments.sizes]
            table_row(env, backend, f"{cost:.0f}", *(f"{x:,.0f}" for x in speeds))


if __name__ == "__main__":
    main()
