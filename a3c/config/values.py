"""Parsers for setting values. Each takes a flag's text or a file's value, or raises ValueError."""

import contextlib
import json
import math
import numbers
import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from a3c import references
from a3c.config import keywords

Parser = Callable[[Any], Any]

_MULTIPLES = {"k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9}
_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _number(value: Any, units: Mapping[str, float]) -> float:
    """The value as a finite float, or else NaN. Text may end in one of the `units`."""
    scale = 1.0
    if isinstance(value, str):
        value = value.strip().lower()
        if (unit := re.search(r"[a-z]+$", value)) and unit[0] in units:
            value, scale = value[: unit.start()], units[unit[0]]
    if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value) * scale):
                return number
    return math.nan


def real(low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> Parser:
    """A finite number from `low` (excluded if `above`) to `high`."""
    expected = "a number"
    if low > -math.inf:
        expected += f" above {low:g}" if above else f" of at least {low:g}"
    if high < math.inf:
        expected += f" and at most {high:g}"

    def parse(value: Any) -> float:
        number = _number(value, {})
        if not low <= number <= high or (above and number == low):
            raise ValueError(f"expected {expected}")
        return number

    return parse


fraction = real(0, 1)
positive = real(0, 1e6, above=True)


def count(low: int = 1, high: int = 10**15) -> Parser:
    """A whole number, also written 2e6, 2M or 2_000_000."""
    expected = f"a whole number from {low} to {high:,}"
    if high >= 10**9:
        expected += ", such as 500, 2e6 or 2M"

    def parse(value: Any) -> int:
        number = _number(value, _MULTIPLES)
        # 1.1M is not exactly whole in floating point.
        if not low <= number <= high or abs(number - round(number)) > 1e-15 * abs(number):
            raise ValueError(f"expected {expected}")
        return round(number)

    return parse


def duration(value: Any) -> float:
    """Seconds above zero, also written 90s, 10m or 2h."""
    if not (seconds := _number(value, _SECONDS)) > 0:
        raise ValueError("expected a time above zero, such as 90, 90s, 10m or 2h")
    return seconds


class More:
    """Marks a limit that was written +N, and so counts from where a resumed run stands."""


class _MoreCount(More, int): ...


class _MoreSeconds(More, float): ...


def or_more(parser: Parser) -> Parser:
    """What `parser` takes. Text that starts with a plus gives a number that is also a `More`."""

    def parse(value: Any) -> Any:
        number = parser(value)
        if isinstance(value, More) or str(value).lstrip().startswith("+"):
            return _MoreCount(number) if isinstance(number, int) else _MoreSeconds(number)
        return number

    return parse


def boolean(value: Any) -> bool:
    if word(value) in ("true", "yes", "on", "1"):
        return True
    if word(value) in ("false", "no", "off", "0"):
        return False
    raise ValueError("expected True or False")


def boolean_or_auto(value: Any) -> bool | str:
    try:
        return "auto" if word(value) == "auto" else boolean(value)
    except ValueError:
        raise ValueError("expected auto, true or false") from None


def word(value: Any) -> str:
    """A name in lower case, with dashes for underscores. The caller checks that it exists."""
    return str(value).strip().lower().replace("_", "-")


def choice(*options: str) -> Parser:
    def parse(value: Any) -> str:
        if word(value) not in options:
            raise ValueError(f"expected one of {', '.join(options)}")
        return word(value)

    return parse


def text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    name = value.strip() if isinstance(value, str) else ""
    # Any kind of space or joiner may be in a folder's name, but no control character.
    if not name or any(unicodedata.category(x) in ("Cc", "Cs", "Zl", "Zp") for x in name):
        raise ValueError("expected plain text")
    return name


def path(value: Any) -> str:
    return os.path.expanduser(text(value))


def boolean_or_path(value: Any) -> bool | str:
    try:
        return value is not None and word(value) != "none" and boolean(value)
    except ValueError:
        return path(value)


def run_name(value: Any) -> str:
    name = text(str(value) if type(value) is int else value)
    if not re.fullmatch(r"\w[\w.+=,@ -]{0,99}", name) or name == "pretrained":
        raise ValueError(
            "expected up to 100 letters, digits and . _ - that start with a letter or digit "
            "(not 'pretrained'); --log-dir and --save-model-dir choose the folders"
        )
    return name


def text_or_object(value: Any) -> Any:
    """A name, or from Python the class or function itself."""
    if not callable(value) and not isinstance(value, str):
        raise ValueError(
            "expected a name, or a class or function that builds a new one in each call"
        )
    return value if callable(value) else text(value)


def word_or_reference(value: Any) -> Any:
    """A built-in name in any case, module:Name, or from Python the class itself."""
    value = text_or_object(value)
    return word(value) if isinstance(value, str) and ":" not in value else value


def json_object(value: Any) -> dict[str, Any]:
    """Keyword arguments, as JSON text or as a dict of any values. See `keywords.encode`."""
    with contextlib.suppress(ValueError, RecursionError):
        table = json.loads(value) if isinstance(value, str) else value
        if isinstance(table, Mapping) and all(isinstance(key, str) for key in table):
            return {str(key): keywords.encode(x) for key, x in table.items()}
    raise ValueError("""expected a JSON object, such as '{"size": 5}'""")


def wrappers(value: Any) -> tuple[str, ...]:
    """Each as `module:Name JSON`. Takes names or classes, each perhaps followed by its keywords."""
    found: list[str] = []

    def add(item: Any) -> None:
        if isinstance(item, list | tuple):
            for part in item:
                add(part)
        elif isinstance(item, dict) and len(item) == 1 and re.search("[:.]", str(*item)):
            add(list(item.items()))  # as RL Zoo writes one
        elif isinstance(item, dict) or (isinstance(item, str) and item.lstrip()[:1] in "{["):
            if not found or "{" in found[-1]:
                raise ValueError("expected module:Name before each JSON object")
            found[-1] += f" {json.dumps(table)}" if (table := json_object(item)) else ""
        elif callable(item):
            found.append(references.name_of(item))
        elif item is not None and word(item) != "none":
            name, brace, rest = str(item).partition("{")
            name = name.strip() if ":" in name else ":".join(name.strip().rsplit(".", 1))
            if not re.fullmatch(r"[\w.]+:[\w.<>]+", name):
                raise ValueError("expected module:Name, such as gymnasium.wrappers:ClipAction")
            found.append(name)
            add(brace + rest or None)

    add(value)
    return tuple(found)


def or_word(special: str, parser: Parser) -> Parser:
    """What `parser` takes, or else one special word, such as "auto"."""

    def parse(value: Any) -> Any:
        try:
            return special if word(value) == special else parser(value)
        except ValueError as error:
            raise ValueError(f"{error}, or {special!r}") from None

    return parse


threads = or_word("auto", count(1, 4096))
target = or_word("solved", real())


def several(item: Parser, length: int | None = None) -> Parser:
    """A tuple of items, from a list or from text with spaces or commas between them."""

    def parse(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = value.replace(",", " ").split()
        items = tuple(map(item, value if isinstance(value, list | tuple) else [value]))
        if length is not None and len(items) != length:
            raise ValueError(f"expected {length} values")
        return items

    return parse


def words(value: Any) -> tuple[str, ...]:
    """Names in a list, or in text with commas or spaces between them. 'none' stands for no name."""
    items = value if isinstance(value, list | tuple) else [value]
    names = " ".join(map(word, items)).replace(",", " ").split()
    return tuple(name for name in dict.fromkeys(names) if name != "none")


def choices(*options: str) -> Parser:
    """Any number of the options, written as for `words`."""
    return lambda value: tuple(map(choice(*options), words(value)))


def optional(parser: Parser) -> Parser:
    """What `parser` takes, or else None, also written "none"."""

    def parse(value: Any) -> Any:
        unset = value is None or str(value).strip().lower() in ("none", "null", "['none']")
        return None if unset else parser(value)

    return parse


def her_strategy(value: Any) -> str | None:
    if isinstance(value, bool):
        return "future" if value else None
    return str(choice("future", "final", "episode")(value))


def shown(value: Any) -> str:
    """The value as the user would type it after its flag."""
    if isinstance(value, tuple):
        return " ".join(map(str, value)) or "none"
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)
