"""Configurations of Stable-Baselines3 and RL Zoo. docs/stable-baselines3.md is the user's guide.

`zoo` reads their files, `keys` says what each key means here, `defaults` holds the values that
they use for a missing key, and `translate` applies all that to a run's settings.
"""
