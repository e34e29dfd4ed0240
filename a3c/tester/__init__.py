"""Decides when to test, on how many episodes, and which model is best."""
