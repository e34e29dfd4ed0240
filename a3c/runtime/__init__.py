"""Processes and topologies: where experience comes from and where gradients go."""
