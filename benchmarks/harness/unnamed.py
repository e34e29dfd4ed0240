"""An env as a user's own factory gives it, so that no default can follow its name."""

import gymnasium


def make(id: str) -> gymnasium.Env:
    return gymnasium.make(id)
