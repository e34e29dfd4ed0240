"""Rules: the named additions to the published algorithms, each of which can be turned off alone.

A rule is a subclass of `Rule`. Every module of this package is searched for them, so a new rule
needs one new file and no other change. docs/rules.md describes them all.
"""

from a3c.rules.base import Rule, Setup, Update

__all__ = ["Rule", "Setup", "Update"]
