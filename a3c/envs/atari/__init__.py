"""Atari: the emulator's settings for each id, and how screens become observations."""
