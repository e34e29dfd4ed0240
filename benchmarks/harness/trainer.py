"""Trains and scores the runs that arrive on standard input, one JSON object a line.

It must work with the a3c of any commit since b2aabd9.
"""

import json
import os
import pkgutil
import sys
import tempfile
import threading
import time

import a3c
from a3c.reporting.reporter import Reporter

SCORING_SEED = 1000
EXPERT_EPISODES = 10


def train_and_score(env, steps, episodes, settings):
    """The mean returns after a quarter, a half and all of the steps, and the CPU seconds."""
    if "workers" in settings:
        return simulate(env, steps, episodes, settings)
    with tempfile.TemporaryDirectory() as folder:
        fixed = {"log_dir": f"{folder}/logs", "save_model_dir": f"{folder}/models", "quiet": True}
        if "expert" in settings:
            settings = with_demonstrations(env, settings, f"{folder}/expert.npz", fixed)
        fixed |= {"max_steps": steps, "keep_every_steps": steps // 4, "eval_episodes": 0}
        started = time.process_time()
        last = a3c.train(env, **{"workers": 0} | fixed | settings).last_model
        seconds = time.process_time() - started
        models = [*(last.with_name(f"step-{n * (steps // 4)}.pt") for n in (1, 2)), last]
        scoring = {"seed": SCORING_SEED, "workers": 0, "env": env}
        returns = [a3c.evaluate(model, episodes, **scoring).mean for model in models]
    return {"returns": returns, "seconds": seconds}


def with_demonstrations(env, settings, path, fixed):
    """Record the task's expert. For cloning, return the settings of PPO's run from the clone."""
    settings = dict(settings, demonstrations=path)
    expert = pkgutil.resolve_name(settings.pop("expert"))
    a3c.record(expert, env, path, EXPERT_EPISODES, env_kwargs=settings["env_kwargs"])
    if settings["algo"] != "bc":
        return settings
    clone = a3c.train(env, workers=0, eval_episodes=0, **fixed | settings).last_model
    return {"algo": "ppo", "seed": settings["seed"], "load": clone}


def simulate(env, steps, episodes, settings):
    """The same for several workers, which take turns on one core as if each had its own."""
    from harness.simulation import returns_by_quarter

    started, settings = time.process_time(), settings | {"env": env, "max_steps": steps}
    first, second, *_, last = returns_by_quarter(settings, episodes, SCORING_SEED)
    return {"returns": [first, second, last], "seconds": time.process_time() - started}


def draw_nothing(self, final):
    (thread := threading.Thread()).start()
    return thread


if __name__ == "__main__":
    Reporter._paint = draw_nothing  # the plots would cost as much as a short run
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for envs that print
    for line in sys.stdin:
        print(json.dumps(train_and_score(**json.loads(line))), file=answers, flush=True)
