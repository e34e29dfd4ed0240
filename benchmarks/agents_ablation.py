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
_BOARD_RULES = "board-convolution", "board-head", "random-openings"
_MIXING_RULES = "magnet", "entropy-annealing", "action-threshold", "opponent-pool"
# The steps of each task's runs, and the rules that it measures.
ABLATIONS = {
    "doorway": ("30k", ["agent-indication"]),
    "kuhn-poker": ("300k", _MIXING_RULES),
    "connect-four": ("100k", _BOARD_RULES),
    "spread": ("400k", ["central-critic"]),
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
    parser.add_argument("tasks", nargs="*", help=f"by default {', '.join(ABLATIONS)}")
    parser.add_argument("--rules", nargs="+", help="in place of each task's own")
    parser.add_argument("--steps", help="in place of each task's own")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    table = results.Table("agents-ablation", options.record)
    for name in options.tasks or ABLATIONS:
        steps, rules = ABLATIONS.get(name) or (TASKS[name].steps, ())
        steps = options.steps or steps
        for seed in options.seeds:
            for rule in options.rules or rules:
                both = {
                    "With": result(name, steps, seed),
                    "Without": result(name, steps, seed, rule),
                }
                table.add({"Rule": rule, "Task": name, "Steps": steps}, both, seed)


if __name__ == "__main__":
    main()
