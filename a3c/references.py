"""Names for the user's env factory, encoder and algorithm, so that a model file holds no code."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any

from a3c.errors import BadInput, describe, printable

# Lambdas and instances have no importable name, but the process that trained still knows them.
_known: dict[str, Any] = {}


def name_of(thing: Any) -> str:
    """Return `module:name`. A name with angle brackets can be found only in this process."""
    if isinstance(thing, str):
        return thing
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    name = f"{named.__module__}:{named.__qualname__}"
    if named is not thing or "<" in name:
        known = (key for key, other in _known.items() if other is thing)
        name = next(known, f"{name}<{os.urandom(4).hex()}>")
        _known[name] = thing
    elif named.__module__ == "__main__":  # a child process has the object, but not the script
        _known[name] = thing
    return name


def search_current_folder() -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def import_module(name: str, *, announce: bool = False) -> ModuleType:
    """Import from anywhere on the path, or from the current folder."""
    if announce and name not in sys.modules:
        print(f"Importing the module {printable(name)!r}, which the model names.", file=sys.stderr)
    search_current_folder()
    try:
        return importlib.import_module(name)
    except SystemExit as error:
        raise exited(f"importing {name!r}") from error
    except Exception as error:
        raise BadInput(
            f"cannot import {name!r} ({describe(error)}); correct the module, "
            "or run from its folder"
        ) from error


def exited(activity: str) -> BadInput:
    """The error for a user's code that ends the process, as argparse does on unknown flags."""
    return BadInput(
        f"{activity} called sys.exit(); if it parses the command line, give each argument a "
        "default and call parse_args([]), and pass other values with --env-kwargs"
    )


def find(name: str, role: str, *, announce: bool = False) -> Any:
    """Return the class or function that `name_of` named.

    Args:
        name: `module:name`.
        role: The keyword by which the user can pass the object itself, for the error message.
        announce: Print the module's name before importing it, because a model file named it.
    """
    module, _, attribute = name.partition(":")
    thing: Any = None
    if attribute and "<" not in name:
        thing = import_module(module, announce=announce)
        for part in attribute.split("."):
            thing = getattr(thing, part, None)
    if not callable(thing := _known.get(name) if thing is None else thing):
        raise BadInput(
            f"cannot find the {role} {name!r}; define it in a module and name it as "
            f"module:name, or pass it from Python as {role}=..."
        )
    return thing
