"""Error messages for callers in Python.

Messages are written once, with flags. The functions that `a3c` exports rewrite them with keywords.
"""

import functools
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from a3c.errors import BadInput, TrainingFailed

# True during a call such as `a3c.train(...)`, and False during a command.
called_from_python = ContextVar("called_from_python", default=False)

_PHRASES = {
    "'a3c eval --record'": "a3c.evaluate(model, record=...)",
    "'a3c models'": "a3c.list_models()",
    "'a3c runs'": "a3c.runs()",
    "--help-all": "docs/flags.md",
}
# Quoted text is matched first and left alone: it is a shell command, or the user's own input.
_FLAG = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"
    | (?<![\w/.=-])--(?P<name>[a-z][a-z0-9]*(?:-[a-z0-9]+)*)(?![\w/])
      (?:\ (?P<value>\d+(?:\ \d+\b)+ | (?!--)[\w./+~-](?:[\w./+:=<>-]*[\w/>])?))?
      (?P<more>(?=\ --))?""",
    re.VERBOSE,
)
# A lower-case word after a flag is usually the rest of the sentence. These are values.
_VALUES = {
    *("auto", "none", "all", "solved", "adam", "rmsprop", "sgd", "gae", "vtrace", "mlp", "tiny"),
    *("small", "paper", "nature", "ale", "envpool", "gymnasium", "hogwild", "mpi", "ppo", "impala"),
    *("dqn", "ddpg", "sac", "ars", "bc", "gail", "terminated", "truncated", "random"),
    *("wandb", "mlflow", "tensorboard", "info", "disabled", "keep", "future", "pooled"),
}


def with_keywords(message: str) -> str:
    """Rewrite each flag as a keyword: `--workers 0` as `workers=0`."""
    for phrase, call in _PHRASES.items():
        message = message.replace(phrase, call)
    return _FLAG.sub(_keyword, message)


def for_caller(message: str) -> str:
    """Return advice with flags for a user of the commands, and with keywords for one in Python."""
    return with_keywords(message) if called_from_python.get() else message


def _keyword(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    name, value = match["name"].replace("-", "_"), match["value"]
    comma = "" if match["more"] is None else ","
    if value is None:
        return f"`{name}`{comma}"
    if value in ("true", "false"):
        value = value.title()
    elif re.fullmatch(r"\d+( \d+)+", value):
        value = f"({value.replace(' ', ', ')})"
    elif value.isalpha() and value.islower() and value not in _VALUES:
        return f"`{name}` {value}"
    elif not re.fullmatch(r"[A-Z]+|-?[\d.]+(e-?\d+)?", value):  # a placeholder or a number
        value = f'"{value}"'
    return f"{name}={value}{comma}"


def raising_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a public function, so that its errors name keywords instead of flags."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        before = called_from_python.set(True)
        try:
            return function(*arguments, **keywords)
        except (BadInput, TrainingFailed) as error:
            error.args = (with_keywords(str(error)),)
            raise
        finally:
            called_from_python.reset(before)

    call.__module__ = "a3c"  # where pickle finds the wrapper, for a process pool
    return call
