"""All that is particular to rl_a3c_pytorch: its network, its settings and its files."""
