"""Atari: the rules of a game, and how its screens become observations."""
