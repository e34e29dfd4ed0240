"""Envs with several agents: self-play, mixed equilibria, cooperation, and speed.

Each task stops at a step limit, and its row has the CPU seconds of the whole run. With --timed it
trains for the task's minutes instead, which needs two idle cores.
"""

import argparse
import contextlib
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pettingzoo
import psutil

from harness import ROOT, games, results
from harness import scripted_players as scripted
from harness.runs import Run, training

# isort: split
import a3c  # after harness, which puts this checkout first on the path

SCORING_SEED = 1000
TIC_TAC_TOE, CONNECT_FOUR = "classic/tictactoe_v3", "classic/connect_four_v3"
SPREAD, LISTENER = "mpe/simple_spread_v4", "mpe/simple_speaker_listener_v4"


def play(player: Any, count: int, **options: Any) -> a3c.Scores:
    return a3c.evaluate(player, count, seed=SCORING_SEED, workers=0, **options)


def tic_tac_toe(model: Path) -> tuple[str, bool]:
    losses = play(model, 1000, opponent=scripted.perfect_tic_tac_toe).losses
    return f"{losses:.1%}", losses <= 0.01


def connect_four(model: Path) -> tuple[str, bool]:
    wins = [play(model, 500, opponent=x).wins for x in ("random", scripted.win_or_block)]
    return f"{wins[0]:.1%} and {wins[1]:.1%}", wins[0] >= 0.98 and wins[1] >= 0.7


def exploitability(game: Any) -> Callable[[Path], tuple[str, bool]]:
    """The worse of the policy that is told which agent it plays, and the one that is not."""

    def measure(model: Path) -> tuple[str, bool]:
        policy = a3c.load(model)
        told = game.exploitability(lambda seen, agent: policy.probabilities(seen, agent=agent))
        worst = max(told, game.exploitability(lambda seen, _: policy.probabilities(seen)))
        return f"{worst:.3f}", worst <= 0.05

    return measure


def spread(model: Path) -> tuple[str, bool]:
    low, high = (play(x, 200, env=SPREAD).mean for x in ("random", scripted.assigned_landmark))
    closed = (play(model, 200).mean - low) / (high - low)
    return f"{closed:.0%} of {low:.1f} to {high:.1f}", closed >= 0.8


def listener(model: Path) -> tuple[str, bool]:
    own, deaf = play(model, 200), play(scripted.deaf_listener, 200, env=LISTENER)
    is_ahead = own.confidence_interval[0] > deaf.confidence_interval[1]
    return f"{own.mean:.1f} against {deaf.mean:.1f}", is_ahead


class Task(NamedTuple):
    env: str
    minutes: int
    steps: str
    target: str
    measure: Callable[[Path], tuple[str, bool]]


RPS, KUHN = games.RockPaperScissors, games.KuhnPoker
TASKS = {
    "tic-tac-toe": Task(TIC_TAC_TOE, 2, "500k", "loses 1% to perfect play", tic_tac_toe),
    "connect-four": Task(
        CONNECT_FOUR, 10, "1M", "wins 98% against random, 70% against win-or-block", connect_four
    ),
    "rock-paper-scissors": Task(
        "harness.games:RockPaperScissors", 5, "600k", "exploitability 0.05", exploitability(RPS)
    ),
    "kuhn-poker": Task(
        "harness.games:KuhnPoker", 5, "300k", "exploitability 0.05", exploitability(KUHN)
    ),
    "spread": Task(SPREAD, 10, "4M", "80% of the way from random to scripted", spread),
    "speaker-listener": Task(LISTENER, 10, "300k", "beats a deaf listener", listener),
}


def cpu_seconds(run: Run) -> float:
    """Wait for the run to end, and return the CPU time of all its processes."""
    main, seen = psutil.Process(run.process.pid), {}
    while run.process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for process in (main, *main.children(recursive=True)):
                seen[process.pid] = sum(process.cpu_times()[:2])
        time.sleep(0.5)
    run.wait()
    return sum(seen.values())


def train(flags: str, then: Callable[[Run], Any]) -> tuple[Any, dict[str, Any], float]:
    """Return what `then` makes of the finished run, its summary, and its processes' CPU seconds."""
    with training(f"{flags} --workers 2") as run:
        seconds = cpu_seconds(run)
        return then(run), run.summary, seconds


def scores(arguments: argparse.Namespace) -> None:
    table = results.Table("agents", arguments.record)
    for name in arguments.tasks or TASKS:
        task = TASKS[name]
        limit = f"--max-steps {arguments.steps or task.steps}"
        limit = f"--max-time {task.minutes}m" if arguments.timed else limit
        limit += f" --eval-budget {arguments.eval_budget}" if arguments.eval_budget else ""
        for algo in arguments.algos:
            for seed in arguments.seeds:

                def measure(run: Run, task: Task = task, label: str = f"{name}-{algo}-{seed}"):
                    if arguments.keep:
                        shutil.copytree(run.folder, arguments.keep / label, dirs_exist_ok=True)
                    return task.measure(run.model())

                flags = f"--env {task.env} --algo {algo} --seed {seed} {limit}"
                (result, is_met), summary, seconds = train(flags, measure)
                case = {"Task": name, "Algorithm": algo}
                figures = {"Result": result, "Met": is_met, "Steps": summary["steps"]}
                table.add(case, figures | {"CPU seconds": round(seconds)}, seed)


def random_play_speed(moves: int = 30_000) -> float:
    """Moves for each CPU second, in the loop that PettingZoo's manual gives."""
    env, played, began = pettingzoo.make("aec", TIC_TAC_TOE), 0, time.process_time()
    while played < moves:
        env.reset()
        for _ in env.agent_iter():
            seen, _, is_over, _, _ = env.last()
            env.step(None if is_over else np.random.choice(np.flatnonzero(seen["action_mask"])))
            played += not is_over
    return played / (time.process_time() - began)


def speed(arguments: argparse.Namespace) -> None:
    """Two workers' steps per second of the clock, tests included, against one random player's."""
    table = results.Table("agents-speed", arguments.record)
    flags = f"--env {TIC_TAC_TOE} --max-steps {arguments.steps or '300k'}"
    before = random_play_speed()
    _, summary, seconds = train(flags, lambda run: None)
    bare, own = (before + random_play_speed()) / 2, summary["steps_per_second"]
    figures = {"Random play": bare, "Training": own, "Share": f"{own / bare:.0%}"}
    figures["Share, core for core"] = f"{summary['steps'] / seconds / bare:.0%}"
    table.add({"Algorithm": "a3c"}, figures)


def main() -> None:
    parser = results.parser(__doc__)
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}, or speed alone")
    parser.add_argument("--algos", nargs="+", default=["a3c", "ppo"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--steps", help="in place of each task's own limit")
    parser.add_argument("--timed", action="store_true")
    parser.add_argument("--eval-budget", help="lower it on a busy machine; it follows the clock")
    parser.add_argument("--keep", type=Path, help="a folder for the runs and their models")
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "benchmarks"), str(ROOT)])
    (speed if arguments.tasks == ["speed"] else scores)(arguments)


if __name__ == "__main__":
    main()
