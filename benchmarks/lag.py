"""IMPALA with stale actors, with and without V-trace."""

import argparse
import statistics

from harness import table_head, table_row, training

FLAGS = "--algo impala --env CartPole-v1 --workers 2 --max-steps 150k --eval-interval 0.5"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--flags", default="--num-steps 16 --actor-sync 30")
    arguments = parser.parse_args()
    table_head("V-trace", "seed", "mean lag", "mean of all tests", "final test")
    for vtrace in (True, False):
        for seed in arguments.seeds:
            with training(f"{FLAGS} {arguments.flags} --vtrace {vtrace} --seed {seed}") as run:
                tests = [row["reward_mean"] for row in run.wait().rows("test")]
                lags = [row["policy_lag"] for row in run.rows("train") if "policy_lag" in row]
            figures = statistics.mean(lags), statistics.mean(tests), tests[-1]
            table_row("on" if vtrace else "off", seed, *(f"{x:.0f}" for x in figures))


if __name__ == "__main__":
    main()
