"""Checks of the arguments that the experiment commands and their Python calls share."""

from pathlib import Path
from typing import Any

from a3c.config import values
from a3c.config.options import flag
from a3c.errors import BadInput
from a3c.storage import ensure_writable

IMAGE_FORMATS = (".png", ".svg", ".pdf")


def checked(name: str, value: Any, parse: values.Parser) -> Any:
    """Parse an argument's value, or raise `BadInput` with the argument's name."""
    try:
        return parse(value)
    except ValueError as error:
        raise BadInput(f"{flag(name)} is {repr(value)[:60]}: {error}") from None


def output_file(name: str | Path, formats: tuple[str, ...]) -> Path:
    """Check that a file has one of these suffixes and can be written, and create its folder."""
    path = Path(checked("out", name, values.path))
    if path.suffix.lower() not in formats or path.is_dir():
        raise BadInput(f"--out takes a file name that ends in {', '.join(formats)}, not {path}")
    ensure_writable(path.parent, "--out")
    return path
