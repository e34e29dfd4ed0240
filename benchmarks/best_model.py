"""Whether best.pt is at least as good as last.pt, and whether `final_reward`'s interval holds."""

import json
import math
import tempfile

from harness import results
from harness.tasks import Inventory, TicTacToe

# The env, the steps of training, and the new episodes on which each model is scored.
CASES = {
    "tic-tac-toe": (TicTacToe, 30_000, 1000),
    "inventory": (Inventory, 200_000, 1000),
    "LunarLander": ("LunarLander-v3", 100_000, 200),
    "FrozenLake": ("FrozenLake-v1", 100_000, 1000),
}
SCORING_SEED = 1000


def measure(name: str, seed: int, algo: str, workers: int) -> dict[str, object]:
    import a3c

    env, steps, episodes = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        places = {"log_dir": f"{folder}/logs", "save_model_dir": f"{folder}/models"}
        settings = {"algo": algo, "max_steps": steps, "seed": seed, "workers": workers}
        run = a3c.train(env, quiet=True, **settings, **places)
        best, last = (
            a3c.evaluate(model, episodes, workers=0, seed=SCORING_SEED + seed)
            for model in (run.best_model, run.last_model)
        )
        final_episodes = json.loads((run.log_dir / "summary.json").read_text())["final_episodes"]
    low, high = run.final_reward_interval
    error = 1.96 * math.hypot(best.std, last.std) / math.sqrt(episodes)
    return {
        "best.pt": best.mean,
        "last.pt": last.mean,
        "No worse": best.mean >= last.mean - error,
        "final_reward": run.final_reward,
        "Half-width": (high - low) / 2,
        "Episodes": final_episodes,
        "Covered": low <= best.mean <= high,
    }


def main() -> None:
    parser = results.parser(__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()
    table = results.Table("best-model", arguments.record)
    for name in arguments.cases:
        case = {"Env": name, "Algorithm": arguments.algo, "Workers": arguments.workers}
        for seed in arguments.seeds:
            table.add(case, measure(name, seed, arguments.algo, arguments.workers), seed)


if __name__ == "__main__":
    main()
