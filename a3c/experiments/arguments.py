"""What the experiment commands share: checks of their arguments, their output file and warnings."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c.config import values
from a3c.config.options import flag
from a3c.errors import BadInput, printable
from a3c.storage import ensure_writable

IMAGE_FORMATS = (".png", ".svg", ".pdf")


def checked(name: str, value: Any, parse: values.Parser) -> Any:
    """Parse an argument's value, or raise `BadInput` with the argument's name."""
    try:
        return parse(value)
    except ValueError as error:
        raise BadInput(f"{flag(name)} is {repr(value)[:60]}: {error}") from None


def check_format(name: str | Path, formats: tuple[str, ...]) -> Path:
    path = Path(checked("out", name, values.path))
    if path.suffix.lower() not in formats or path.is_dir():
        raise BadInput(f"--out takes a file name that ends in {', '.join(formats)}, not {path}")
    return path


def output_file(name: str | Path, formats: tuple[str, ...]) -> Path:
    """Check that a file has one of these suffixes and can be written, and create its folder."""
    path = check_format(name, formats)
    ensure_writable(path.parent, "--out")
    return path


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write the output file into `BadInput`."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot write {path} ({error.strerror}); choose another --out") from None


def warn(message: str) -> None:
    with contextlib.suppress(OSError):  # a closed pipe does not end an experiment
        print(printable(f"Warning: {message}"), file=sys.stderr, flush=True)
