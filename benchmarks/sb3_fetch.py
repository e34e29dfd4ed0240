"""FetchReach to 90% success with SAC and HER: Stable-Baselines3, then this project.

Run it with the Python of an environment that has both. Each is timed from command to exit,
on the same cores, and must show 90% over 10 greedy episodes.
"""

import argparse
import subprocess
import sys
import time

from harness import table_head, table_row, training


def train_sb3(seed: int) -> int:
    """RL Baselines3 Zoo's settings for FetchReach, with a small network to save it time."""
    import gymnasium
    import gymnasium_robotics
    import torch
    from stable_baselines3 import SAC, HerReplayBuffer
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    gymnasium.register_envs(gymnasium_robotics)
    torch.set_num_threads(1)
    envs = VecNormalize(make_vec_env(lambda: gymnasium.make("FetchReach-v4"), seed=seed))
    test_env = gymnasium.make("FetchReach-v4")
    model = SAC(
        "MultiInputPolicy",
        envs,
        learning_rate=1e-3,
        gamma=0.95,
        learning_starts=1000,
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"goal_selection_strategy": "future", "n_sampled_goal": 4},
        policy_kwargs={"net_arch": [64, 64]},
        seed=seed,
    )

    def succeeds() -> bool:
        observation, _ = test_env.reset()
        for _ in range(50):
            action, _ = model.predict(envs.normalize_obs(observation), deterministic=True)
            observation, *_, info = test_env.step(action)
        return bool(info["is_success"])

    while model.num_timesteps < 40_000:
        model.learn(1000, reset_num_timesteps=False)
        if sum(succeeds() for _ in range(10)) >= 9:
            break
    return int(model.num_timesteps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--sb3-seed", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.sb3_seed is not None:
        print(train_sb3(arguments.sb3_seed))
        return
    table_head("seed", "SB3 steps", "SB3 seconds", "a3c steps", "a3c seconds", "share of the time")
    for seed in arguments.seeds:
        began = time.monotonic()
        command = [sys.executable, __file__, "--sb3-seed", str(seed)]
        steps = int(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        theirs = time.monotonic() - began
        flags = "--env FetchReach-v4 --algo sac --her --target-success 0.9 --max-steps 40k"
        with training(f"{flags} --seed {seed}") as run:
            ours = run.wait().summary["steps"]
        share = f"{run.wall / theirs:.2f}"
        table_row(seed, f"{steps:,}", f"{theirs:.0f}", f"{ours:,}", f"{run.wall:.0f}", share)


if __name__ == "__main__":
    main()
