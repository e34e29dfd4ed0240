"""Keeps two processes from writing to the same run or sweep."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Lock `folder` for the block, without waiting. Yields False if it is already locked.

    The operating system holds the lock, so it is released even if this process is killed. On a
    file system that has no locks, the block runs unlocked.
    """
    import filelock  # takes tens of milliseconds, which --help should not pay

    path, available = folder.absolute() / ".lock", True
    with contextlib.ExitStack() as cleanup:
        try:
            # A soft lock would stay locked after a kill.
            cleanup.enter_context(filelock.FileLock(path, blocking=False, fallback_to_soft=False))
            cleanup.callback(_remove, path)
        except OSError as error:
            available = not isinstance(error, filelock.Timeout)
        yield available


def is_locked(folder: Path) -> bool:
    """Return whether a live process has locked `folder`. It creates no file."""
    if not (path := folder / ".lock").is_file():
        return False
    import filelock

    try:
        with filelock.FileLock(path, blocking=False, fallback_to_soft=False):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # Windows cannot delete an open file
        path.unlink()
