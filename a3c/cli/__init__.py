"""The commands: each parses, calls and prints. Heavy imports wait until the flags are read."""
