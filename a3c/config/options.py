"""How a setting is declared. Its flag, help, checks and place in the files follow from that."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform

from a3c.config import values
from a3c.config.values import Parser

_PARSERS: dict[type, Parser] = {
    bool: values.boolean,
    int: values.count(-(10**15)),
    float: values.real(),
    str: values.text,
}


@dataclass(frozen=True)
class Option:
    """All that is known about one setting, apart from its name."""

    default: Any
    parse: Parser
    metavar: str
    help: str
    short: str | None = None
    aliases: tuple[str, ...] = ()
    many: bool = False  # takes a list of words
    repeatable: bool = False  # each use of the flag adds its words
    bare: Any = None  # the value of the flag given alone
    essential: bool = False  # shown by --help
    shapes_network: bool = False  # it cannot change once weights exist
    kept_by_load: bool = False  # --load takes it from the model, unless the user gives another


Options = dict[str, Option]


def setting(default: Any, parse: Parser, metavar: str, help: str, **more: Any) -> Any:
    """Declare a field of a `Group`.

    Args:
        default: The value where no preset applies. With None, "none" unsets the setting.
        parse: A parser from `a3c.config.values`.
        metavar: What stands for the value in --help.
        help: The flag's description.
        more: Further fields of `Option`.
    """
    if parse is values.boolean:
        more["bare"] = True
    parse = values.optional(parse) if default is None else parse
    option = Option(default, parse, metavar, help, **more)
    return dataclasses.field(default_factory=lambda: default, metadata={"option": option})


@dataclass_transform(frozen_default=True)
class Group:
    """The settings of one part. Each subclass is a frozen dataclass.

    A field is a `setting(...)`, or just a default that is a bool, a number or text.
    """

    title: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


def options_of(groups: Iterable[Any]) -> Options:
    """The settings of these groups, by name."""
    fields = (field for group in groups for field in dataclasses.fields(group))
    return {field.name: field.metadata.get("option") or _plain_option(field) for field in fields}


def defaults_of(options: Options) -> dict[str, Any]:
    return {name: option.default for name, option in options.items()}


def _plain_option(field: "dataclasses.Field[Any]") -> Option:
    if (parse := _PARSERS.get(type(field.default))) is None:
        raise TypeError(f"the setting {field.name} needs a bool, a number or text as its default")
    # `beta: float = 1` must still take fractions.
    return Option(field.default, _PARSERS.get(field.type, parse), "X", "")  # type: ignore[arg-type]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
