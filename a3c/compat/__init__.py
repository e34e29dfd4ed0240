"""What is particular to other trainers: rl_a3c_pytorch here, and Stable-Baselines3 in `sb3`."""
