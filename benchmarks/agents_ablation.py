"""The rules for several agents, each turned off alone on a task of agents.py where it is active.

A3C trains in one process with no tests, and last.pt is measured. The seeds are paired.
"""

import functools
import tempfile

from agents import TASKS, Task, play

from harness import results

# isort: split
import a3c  # after harness, which puts this checkout first on the path

DOORWAY = Task("harness.games:Doorway", 0, "", "", lambda x: (f"{play(x, 500).mean:.2f}", True))
_MIXING_RULES = "entropy-annealing action-threshold opponent-pool"
# Each case has the steps of its runs, and the rules that it measures. Its name is a task's,
# followed by any rule that is off on both sides.
ABLATIONS = {
    "doorway": ("30k", "agent-indication"),
    "kuhn-poker": ("300k", f"magnet {_MIXING_RULES}"),
    "tic-tac-toe": ("150k", _MIXING_RULES),
    "connect-four": ("100k", "board-convolution board-head random-openings"),
    "connect-four without board-head": ("100k", "board-convolution"),
    "spread": ("400k", "central-critic"),
    "speaker-listener": ("120k", "central-critic"),
}


@functools.cache
def result(name: str, steps: str, seed: int, *without: str) -> str:
    task = (TASKS | {"doorway": DOORWAY})[name]
    with tempfile.TemporaryDirectory() as folder:
        files = {"log_dir": f"{folder}/logs", "save_model_dir": f"{folder}/models", "quiet": True}
        settings = {"max_steps": steps, "seed": seed, "without": without}
        run = a3c.train(task.env, workers=0, eval_episodes=0, **settings, **files)
        return task.measure(run.last_model)[0]


def main() -> None:
    parser = results.parser(__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default {', '.join(ABLATIONS)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    table = results.Table("agents-ablation", options.record)
    for case in options.cases or ABLATIONS:
        (steps, rules), (name, *off) = ABLATIONS[case], case.split(" without ")
        for seed in options.seeds:
            for rule in rules.split():
                both = {"With": result(name, steps, seed, *off)}
                both["Without"] = result(name, steps, seed, *off, rule)
                table.add({"Rule": rule, "Task": case, "Steps": steps}, both, seed)


if __name__ == "__main__":
    main()
