"""IMPALA with stale actors, with and without V-trace."""

import argparse
import statistics

from harness import table_head, table_row, training

FLAGS = "--algo impala --workers 2 --max-steps 150k --num-steps 16"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--env", default="InvertedPendulum-v5")
    parser.add_argument("--actor-sync", type=int, default=10)
    arguments = parser.parse_args()
    table_head("V-trace", "seed", "mean lag", "final test")
    for vtrace in (True, False):
        for seed in arguments.seeds:
            flags = f"{FLAGS} --env {arguments.env} --actor-sync {arguments.actor_sync}"
            with training(f"{flags} --vtrace {vtrace} --seed {seed}") as run:
                score = run.wait().rows("test")[-1]["reward_mean"]
                lags = [row["policy_lag"] for row in run.rows("train") if "policy_lag" in row]
            figures = statistics.mean(lags), score
            table_row("on" if vtrace else "off", seed, *(f"{x:.0f}" for x in figures))


if __name__ == "__main__":
    main()
