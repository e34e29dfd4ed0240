"""Writing files so that a crash or a full disk never leaves half of one.

On Windows a file cannot be replaced while another program has it open, and a spreadsheet forbids
appending too. A run's own file is then continued as NAME.newer, which takes its place as soon as
that is possible. Until then, `newest` leads readers to it.
"""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import BadInput
from a3c.system.files import IN_USE, is_in_use, replace_file

_NEWER = ".newer"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` unless the block raises."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with open(partial, "rb+") as file:
            os.fsync(file.fileno())
        replace_file(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_run_file(path: Path, data: bytes | memoryview) -> None:
    """Write atomically, and to NAME.newer if another program has the file open."""
    try:
        write_atomically(_catch_up(path), data)
    except OSError as error:
        if not is_in_use(error):
            raise
        write_atomically(_newer(path), data)


def append_to_run_file(path: Path, data: bytes) -> None:
    """Append to the file, or to its copy NAME.newer if another program has it open."""
    try:
        with open(_catch_up(path), "ab") as file:
            file.write(data)
    except OSError as error:
        if not is_in_use(error) or _newer(path).exists():
            raise
        with replacing(_newer(path)) as partial:
            shutil.copyfile(path, partial)
            with open(partial, "ab") as file:
                file.write(data)


def newest(path: Path) -> Path:
    """The file that holds what was last written to `path`."""
    return _newer(path) if os.path.exists(_newer(path)) else path


def catch_up_folder(folder: Path) -> list[Path]:
    """Put each NAME.newer in the folder in its place. Returns the files that are still open."""
    paths = [newer.with_suffix("") for newer in sorted(folder.glob(f"*{_NEWER}"))]
    return [path for path in paths if _catch_up(path) != path]


def _newer(path: Path) -> Path:
    return Path(f"{path}{_NEWER}")


def _catch_up(path: Path) -> Path:
    """Put NAME.newer in its place, if there is one and that is possible. Returns `newest`."""
    if newest(path) != path:
        with contextlib.suppress(OSError):
            replace_file(_newer(path), path, seconds=0)
    return newest(path)


@contextlib.contextmanager
def refusing_open_files() -> Iterator[None]:
    """Turn a failure to change a file that another program has open into `BadInput`."""
    try:
        yield
    except OSError as error:
        if not (is_in_use(error) and error.filename):
            raise
        raise BadInput(
            f"cannot change {error.filename}: {IN_USE}; close it, and try again"
        ) from error


def anchored(path: Path, home: Path) -> Path:
    """`path` relative to `home`, even if an env has changed the working folder since."""
    with contextlib.suppress(OSError):
        if Path.cwd() == home:
            return path
    return home / path


def ensure_writable(folder: Path, flag: str) -> None:
    probe = folder / f".probe-{uuid.uuid4().hex[:8]}"  # threads must not share one on Windows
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
