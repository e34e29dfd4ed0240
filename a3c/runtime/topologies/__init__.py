"""The ways to lay a run out over processes. Each is one file, and one line in table.py."""
