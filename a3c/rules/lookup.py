"""Finding the built-in rules."""

import functools
import importlib
import pkgutil

from a3c.rules.base import Rule

# Hooks run in the order of these modules, and within one in the order of its classes.
# Those of any other module come last.
_ORDER = (
    *("inputs", "rewards", "discount", "advantages", "exploration", "correlated_noise"),
    *("centering", "count_bonus", "novelty", "replay", "workers", "optimization"),
)


@functools.cache
def built_in_rules() -> tuple[type[Rule], ...]:
    """Every rule in this package. Those of a single algorithm are in that algorithm's file."""
    package = importlib.import_module(__package__)
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    modules = [importlib.import_module(f"a3c.rules.{x}") for x in dict.fromkeys([*_ORDER, *names])]
    return tuple(
        found
        for module in modules
        for found in vars(module).values()
        if isinstance(found, type) and issubclass(found, Rule) and hasattr(found, "name")
        if found.__module__ == module.__name__
    )
