"""A hash of user code that has no importable name, such as a lambda that builds an env.

Two lambdas have the same name, and so do two versions of a class in a script or a notebook. Their
hashes tell them apart. Code in an importable module is identified by its name alone.
"""

import contextlib
import dis
import functools
import hashlib
import pickle
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from a3c.envs.lookup import EnvSource


def env_digest(source: EnvSource) -> str | None:
    """The fingerprint of an env's factory and wrappers, as config.json holds it."""
    return fingerprint([source.factory, *(wrapper.build for wrapper in source.wrappers)])


def fingerprint(callables: Iterable[Any]) -> str | None:
    """Hash the code of the callables that have no importable name, and the values that it uses.

    Returns:
        Twelve hex digits, the same in every process. None if all have an importable name.
    """
    if not (unnamed := [x for x in callables if x is not None and not _is_importable(x)]):
        return None
    try:
        text = repr(_describe(unnamed, {}))
    except RecursionError:  # the values are nested too deeply, so only the code counts
        text = repr([_describe(getattr(x, "__code__", None), {}) for x in unnamed])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _is_importable(thing: Any) -> bool:
    if isinstance(thing, MethodType):
        return _is_importable(thing.__self__)
    return "<" not in getattr(thing, "__qualname__", "<") and thing.__module__ != "__main__"


def _describe(thing: Any, seen: dict[int, Any]) -> Any:
    """Nested lists of plain values that stand for `thing`. Code in `seen` is not entered again."""
    if thing is None or isinstance(thing, str | bytes | int | float):
        return thing
    if isinstance(thing, ModuleType):
        return thing.__name__
    if isinstance(thing, type | FunctionType) and _is_importable(thing):
        return [thing.__module__, thing.__qualname__]
    if isinstance(thing, set | frozenset):  # its order differs between processes
        return sorted(repr(_describe(item, dict(seen))) for item in thing)
    if id(thing) in seen:
        return "seen"
    if (parts := _parts(thing)) is None:
        with contextlib.suppress(Exception):  # not every object can be pickled
            return hashlib.sha256(pickle.dumps(thing)).hexdigest()
        return type(thing).__qualname__
    if not isinstance(thing, tuple | CodeType):  # Python may or may not share equal constants
        seen[id(thing)] = thing
    return [_describe(part, seen) for part in parts]


def _parts(thing: Any) -> Iterable[Any] | None:
    """What the behaviour of `thing` depends on. None for an object of an importable class."""
    match thing:
        case tuple() | list():
            return thing
        case dict():
            return sorted(thing.items(), key=lambda item: str(item[0]))
        case CodeType():
            return thing.co_code, thing.co_consts, thing.co_names
        case FunctionType():
            used = {name: thing.__globals__.get(name) for name in _global_names(thing.__code__)}
            captured = list(map(_content, thing.__closure__ or ()))
            return thing.__code__, thing.__defaults__, thing.__kwdefaults__, captured, used
        case MethodType():
            return thing.__func__, thing.__self__
        case functools.partial():
            return thing.func, thing.args, thing.keywords
        case property():
            return [thing.fget]
        case staticmethod() | classmethod():
            return [thing.__func__]
        case type():
            members = vars(thing).items()
            own = {k: x for k, x in members if k[0] != "_" or isinstance(x, FunctionType)}
            return thing.__bases__, own
    return None if _is_importable(type(thing)) else (type(thing), object.__getstate__(thing))


def _global_names(code: CodeType) -> set[str]:
    """The global variables that some code reads, also in the functions that it defines."""
    own = {x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"}
    return own.union(*(_global_names(x) for x in code.co_consts if isinstance(x, CodeType)))


def _content(cell: Any) -> Any:
    with contextlib.suppress(ValueError):  # the variable has no value yet
        return cell.cell_contents
