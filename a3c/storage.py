"""Writing files so that a crash or a full disk never leaves half of one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import BadInput


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` unless the block raises."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with open(partial, "rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def anchored(path: Path, home: Path) -> Path:
    """`path` relative to `home`, even if an env has changed the working folder since."""
    with contextlib.suppress(OSError):
        if Path.cwd() == home:
            return path
    return home / path


def ensure_writable(folder: Path, flag: str) -> None:
    probe = folder / f".probe-{os.getpid()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.write_bytes(b"?")
    except OSError as error:
        raise BadInput(
            f"cannot write to {folder} ({error.strerror}); choose another place with {flag}"
        ) from error
    finally:
        with contextlib.suppress(OSError):
            probe.unlink()
