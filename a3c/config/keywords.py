"""Keyword arguments of envs and wrappers as JSON data, with their Python types kept.

A value that JSON lacks becomes `{"__a3c__": KIND, "value": DATA}`. Nothing is pickled, and
decoding builds only the types in `_CODECS`, so a stored file cannot run code. Two kinds hold only
a name, for which this process remembers the value:

- "large" is data that would bloat config.json. Model files hold it (`large_values`).
- "object" is anything else, such as a function. Another process must be given it again.
"""

import base64
import collections
import datetime
import enum
import hashlib
import importlib
import io
import json
import math
import pathlib
import re
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle

from a3c import references
from a3c.errors import BadInput, describe

_TAG = "__a3c__"
MAX_INLINE_BYTES = 20_000
MAX_STORED_BYTES = 20_000_000  # each save of a model writes it again
_remembered: dict[str, Any] = {}  # by name: an object, or a large value's JSON text


def encode(value: Any) -> Any:
    """Return `value` as JSON data. Data that is already encoded stays as it is."""
    try:
        data = _encode(value)
    except (TypeError, ValueError, RecursionError):
        return _named_object(value)
    if len(text := json.dumps(data)) <= MAX_INLINE_BYTES:
        return data
    if len(text) > MAX_STORED_BYTES:
        return _named_object(value)
    name = f"{_type_name(value)}<large {_digest(text.encode())}>"
    _remembered[name] = text
    return {_TAG: "large", "value": name}


def decode(data: Any, what: str = "a value") -> Any:
    """Return the value that `data` encodes. Errors call it `what`."""
    try:
        return _decode(data)
    except _Forgotten as missing:
        kind = str(missing).partition("<")[0][:100]
        raise BadInput(
            f"{what} was a {kind}, which the file does not hold; pass it again from Python"
        ) from None
    except Exception as error:
        raise BadInput(f"{what} cannot be read ({describe(error)}); give it again") from error


def decode_keywords(table: dict[str, Any], owner: str) -> dict[str, Any]:
    """Decode each keyword argument. `owner` names the setting that gives them, for errors."""
    return {key: decode(x, f"the keyword {key!r} in {owner}") for key, x in table.items()}


def large_values(*data: Any) -> list[str]:
    """The JSON text of each large value that `data` names, for a model file."""
    names = dict.fromkeys(re.findall(r"[\w.]+<large [0-9a-f]{16}>", str(data)))
    return [f"{x.partition('<')[0]} {_remembered[x]}" for x in names if x in _remembered]


def remember_large(texts: Iterable[str]) -> None:
    """Make the result of `large_values` available to `decode`."""
    for kind, _, text in (x.partition(" ") for x in texts):
        _remembered[f"{kind}<large {_digest(text.encode())}>"] = text


class _Forgotten(Exception):
    """This process does not know the value that a name stands for."""


def _encode(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [_encode(x) for x in value]
    if kind is dict and all(type(key) is str for key in value):
        return {key: _encode(x) for key, x in value.items()}
    if (name := _codec_name(value)) not in _CODECS:
        raise TypeError(f"a {name} cannot be stored")
    return {_TAG: name, "value": _encode(_CODECS[name][0](value))}


def _decode(data: Any) -> Any:
    if isinstance(data, list):
        return [_decode(x) for x in data]
    if not isinstance(data, dict):
        return data
    if _TAG not in data:
        return {key: _decode(x) for key, x in data.items()}
    kind, value = data[_TAG], data["value"]
    if kind in _CODECS:
        return _CODECS[kind][1](_decode(value))
    if value not in _remembered:
        raise _Forgotten(value)
    return _decode(json.loads(_remembered[value])) if kind == "large" else _remembered[value]


def _named_object(value: Any) -> dict[str, str]:
    """Equal objects get the same name in any process, so runs that use them can be compared."""
    try:
        content = cloudpickle.dumps(value)  # only its hash is kept
    except Exception:
        content = references.name_of(value).encode()
    name = f"{_type_name(value)}<{_digest(content)}>"
    _remembered[name] = value
    return {_TAG: "object", "value": name}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _type_name(value: Any) -> str:
    module, name = type(value).__module__.partition(".")[0], type(value).__name__
    return name if module == "builtins" else f"{module}.{name}"


def _codec_name(value: Any) -> str:
    """The exact type, since a subclass would come back as its base. Some families share one."""
    bases = {f"{x.__module__}.{x.__name__}" for x in type(value).__mro__}
    if isinstance(value, type):
        return "numpy type" if value.__module__ == "numpy" else ""
    families = {"enum.Enum", "pathlib.Path", "numpy.generic", "numpy.dtype"}
    return min(bases & families, default=_type_name(value))


def _module(name: str) -> Any:
    """NumPy and pandas are imported only for a value that needs them."""
    return importlib.import_module(name)


def _save_array(array: Any) -> str:
    if array.nbytes > MAX_STORED_BYTES:
        raise ValueError("too large")
    _module("numpy").save(file := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(file.getvalue()).decode()


def _load_array(text: str) -> Any:
    return _module("numpy").load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)


def _save_frame(frame: Any) -> dict[str, Any]:
    if frame.memory_usage().sum() > MAX_STORED_BYTES / 2:
        raise ValueError("too large")
    data = frame.to_dict("tight") | {"dtypes": list(map(str, frame.dtypes))}
    data |= {"index_dtype": str(frame.index.dtype)}
    if not frame.equals(_load_frame(_decode(_encode(data)))):
        raise ValueError("it would not come back the same")
    return dict(data)


def _load_frame(data: dict[str, Any]) -> Any:
    frame = _module("pandas").DataFrame.from_dict(data, "tight")
    if frame.index.nlevels == 1:
        frame.index = frame.index.astype(data["index_dtype"])
    return frame.astype(dict(zip(frame.columns, data["dtypes"], strict=True)))


def _save_member(member: enum.Enum) -> list[Any]:
    kind = type(member)
    if "<" in kind.__qualname__ or kind.__module__ == "__main__":
        raise ValueError("no other process can import it")
    return [references.name_of(kind), member.value]


def _load_member(data: list[Any]) -> Any:
    kind = references.find(data[0], "keyword", announce=True)
    if not (isinstance(kind, type) and issubclass(kind, enum.Enum)):
        raise TypeError(f"{data[0]} is not an Enum")
    return kind(data[1])


def _pairs(table: dict[Any, Any]) -> list[list[Any]]:
    return [list(pair) for pair in table.items()]


def _sorted(items: Iterable[Any]) -> list[Any]:
    return sorted(items, key=repr)


# For each type: how a value becomes simpler data, and how that data becomes the value again.
_CODECS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (list, tuple),
    "dict": (_pairs, dict),  # with keys that are not text
    "collections.OrderedDict": (_pairs, collections.OrderedDict),
    "set": (_sorted, set),
    "frozenset": (_sorted, frozenset),
    "float": (str, float),  # infinity and NaN
    "complex": (str, complex),
    "bytes": (bytes.hex, bytes.fromhex),
    "range": (lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
    "enum.Enum": (_save_member, _load_member),
    "pathlib.Path": (str, pathlib.Path),
    "datetime.date": (str, datetime.date.fromisoformat),
    "datetime.datetime": (str, datetime.datetime.fromisoformat),
    "datetime.timedelta": (
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: datetime.timedelta(*x),
    ),
    "numpy.ndarray": (_save_array, _load_array),
    "numpy.generic": (_save_array, lambda x: _load_array(x)[()]),
    "numpy.dtype": (lambda x: x.str, lambda x: _module("numpy").dtype(x)),
    "numpy type": (lambda x: x().dtype.str, lambda x: _module("numpy").dtype(x).type),
    "pandas.Timestamp": (str, lambda x: _module("pandas").Timestamp(x)),
    "pandas.DataFrame": (_save_frame, _load_frame),
    "pandas.Series": (lambda x: [x.name, x.to_frame(0)], lambda x: x[1][0].rename(x[0])),
}
