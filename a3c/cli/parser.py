"""An argument parser whose errors are one helpful line."""

import argparse
import difflib
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from a3c.config.values import Parser as ValueParser
from a3c.errors import BadInput


def nearest(word: str, known: Iterable[str]) -> str:
    matches = difflib.get_close_matches(word, list(known), n=1, cutoff=0.78)
    return f"did you mean {matches[0]}?" if matches else "see --help"


def checked(parse: ValueParser) -> ValueParser:
    """A value parser as an argparse type."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{error}, not {text[:60]!r}") from None

    return convert


class Parser(argparse.ArgumentParser):
    def __init__(self, program: str | None, description: str, **options: Any) -> None:
        super().__init__(program, description=description, allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"^-\.?\d")  # -1e3 is a value, not a flag

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}; see --help")

    def read(self, arguments: list[str]) -> argparse.Namespace:
        namespace, unknown = self.read_known(arguments)
        if unknown:
            self.refuse(unknown[0])
        return namespace

    def read_known(self, arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
        def with_dashes(word: str) -> str:
            name, equals, value = word.partition("=")
            return name.replace("_", "-") + equals + value if word.startswith("--") else word

        return self.parse_known_args([with_dashes(word) for word in arguments])

    def refuse(self, word: str) -> NoReturn:
        word = word.partition("=")[0]
        raise BadInput(f"unknown argument {word!r}; {nearest(word, self._option_string_actions)}")
