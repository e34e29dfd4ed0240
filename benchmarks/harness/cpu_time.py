"""Times one trainer or policy in this process, and prints microseconds of CPU as its last line.

It runs in each peer's own environment, and with each checkout of a3c on the path.
Usage: cpu_time.py FUNCTION JSON_KEYWORDS
"""

import json
import sys
import time

import gymnasium
import numpy as np


class Stopwatch:
    """CPU time for each step after the first `warm` ones, which leaves out any compiling."""

    def __init__(self, warm: int) -> None:
        self.warm, self.points = warm, []

    def note(self, steps: int) -> None:
        if steps >= self.warm and (not self.points or steps > self.points[-1][0]):
            self.points.append((steps, time.process_time()))

    @property
    def microseconds(self) -> float:
        (first, began), (last, ended) = self.points[0], self.points[-1]
        return 1e6 * (ended - began) / (last - first)


def a3c_training(warm: int, steps: int, **settings) -> float:
    import a3c

    watch = Stopwatch(warm)
    a3c.train(
        **settings,
        max_steps=steps,
        workers=0,
        eval_episodes=0,
        quiet=True,
        callback=lambda row, _: row["steps"] < steps and watch.note(row["steps"]),
    )
    return watch.microseconds


def sbx_training(warm: int, steps: int, env: str, envs: int, seed: int, **settings) -> float:
    from sbx import SAC
    from stable_baselines3.common.env_util import make_vec_env

    model, watch = SAC("MlpPolicy", make_vec_env(env, envs, seed), **settings), Stopwatch(warm)
    for count in warm, steps - warm:
        model.learn(count, reset_num_timesteps=False)
        model.policy.actor_state.step.block_until_ready()
        watch.note(model.num_timesteps)
    return watch.microseconds


def rltools_training(warm: int, steps: int, env: str, algo: str, seed: int, **settings) -> float:
    import rltools

    class Counted(gymnasium.Wrapper):
        steps = 0

        def step(self, action):
            Counted.steps += 1
            return self.env.step(action)

    def make() -> gymnasium.Env:
        made = Counted(gymnasium.wrappers.RescaleAction(gymnasium.make(env), -1, 1))
        made.reset(seed=seed)
        return made

    module = getattr(rltools, algo)(make, enable_evaluation=False, **settings)
    state, watch = module.State(seed), Stopwatch(warm)
    while Counted.steps < steps:
        state.step()
        watch.note(Counted.steps)
    return watch.microseconds


def _acting(act, rows: int, calls: int) -> float:
    """The mean over all calls, so that any compiling counts."""
    observations = np.random.default_rng(0).normal(size=(rows, 8)).astype(np.float32)
    began = time.process_time()
    for _ in range(calls):
        act(observations)
    return 1e6 * (time.process_time() - began) / calls


def a3c_acting(rows: int, calls: int) -> float:
    import a3c

    policy = a3c.load("LunarLander-v3")
    if rows == 1:
        return _acting(lambda x: policy.act(x[0]), rows, calls)
    return _acting(lambda x: policy.act(x, batch=True), rows, calls)


def sb3_acting(rows: int, calls: int) -> float:
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "LunarLander-v3", device="cpu")
    return _acting(lambda x: model.predict(x.squeeze(), deterministic=True), rows, calls)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](**json.loads(sys.argv[2])))
