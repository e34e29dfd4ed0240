"""The optimizer: a chain of transforms that turns a gradient into a step."""
