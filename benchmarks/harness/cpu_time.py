"""Times one trainer or policy in this process, and prints microseconds of CPU as its last line.

It runs in each peer's own environment, and in ours.
Usage: cpu_time.py FUNCTION JSON_KEYWORDS
"""

import itertools
import json
import sys
import time

import gymnasium
import numpy as np


class Stopwatch:
    """CPU time for a step, between each two `marks`. The steps before the first cover compiling."""

    def __init__(self, marks: list[int]) -> None:
        self.marks, self.points = marks, []

    def note(self, steps: int) -> None:
        if len(self.points) < len(self.marks) and steps >= self.marks[len(self.points)]:
            self.points.append((steps, time.process_time()))

    def microseconds(self) -> list[float]:
        return [1e6 * (b[1] - a[1]) / (b[0] - a[0]) for a, b in itertools.pairwise(self.points)]


def a3c_training(marks: list[int], **settings) -> list[float]:
    import a3c
    import a3c.reporting.plots  # a run imports it after five seconds, which is start-up too

    watch = Stopwatch(marks)
    settings |= {"max_steps": marks[-1], "workers": 0, "eval_episodes": 0, "quiet": True}
    a3c.train(**settings, callback=lambda row, _: watch.note(row["steps"]))
    return watch.microseconds()


def sbx_training(marks: list[int], env: str, envs: int, seed: int, **settings) -> list[float]:
    from sbx import SAC
    from stable_baselines3.common.env_util import make_vec_env

    model, watch = SAC("MlpPolicy", make_vec_env(env, envs, seed), **settings), Stopwatch(marks)
    for mark in marks:
        model.learn(mark - model.num_timesteps, reset_num_timesteps=False)
        model.policy.actor_state.step.block_until_ready()
        watch.note(model.num_timesteps)
    return watch.microseconds()


def rltools_training(marks: list[int], env: str, algo: str, seed: int, **settings) -> list[float]:
    import rltools

    class Counted(gymnasium.Wrapper):
        steps = 0

        def __init__(self, env: gymnasium.Env) -> None:
            super().__init__(env)
            self.action_space = gymnasium.spaces.Box(-1, 1, (1,))

        def step(self, action):
            Counted.steps += 1
            return self.env.step(2 * action)  # from -1..1 to Pendulum's own range

    def make() -> gymnasium.Env:
        made = Counted(gymnasium.make(env))
        made.reset(seed=seed)
        return made

    module = getattr(rltools, algo)(make, enable_evaluation=False, **settings)
    state, watch = module.State(seed), Stopwatch(marks)
    while Counted.steps < marks[-1]:
        state.step()
        watch.note(Counted.steps)
    return watch.microseconds()


def _acting(act, rows: int, calls: int) -> float:
    """The mean over all calls, so that any compiling counts."""
    observations = np.random.default_rng(0).normal(size=(rows, 8)).astype(np.float32)
    began = time.process_time()
    for _ in range(calls):
        act(observations)
    return 1e6 * (time.process_time() - began) / calls


def a3c_acting(rows: int, calls: int) -> float:
    import a3c

    brief = {"max_steps": 1024, "workers": 0, "eval_episodes": 0, "quiet": True}
    policy = a3c.load(a3c.train("LunarLander-v3", algo="ppo", **brief).last_model)
    if rows == 1:
        return _acting(lambda x: policy.act(x[0]), rows, calls)
    return _acting(lambda x: policy.act(x, batch=True), rows, calls)


def sb3_acting(rows: int, calls: int) -> float:
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "LunarLander-v3", device="cpu")
    return _acting(lambda x: model.predict(x.squeeze(), deterministic=True), rows, calls)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
