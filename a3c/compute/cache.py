"""Keeps compiled machine code between runs, in a folder that only its user can write.

The cache only saves time. Whatever goes wrong with it, the code is compiled again.
"""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

import platformdirs

_MAX_FILES = 1000  # of about 30 kB each
_SUFFIX = ".a3c-code"  # only such files are ever deleted


def folder() -> Path:
    """Raises `RuntimeError` if the user has no home."""
    base = os.environ.get("A3C_CACHE_DIR") or platformdirs.user_cache_dir("a3c")
    return Path(base, "compiled").expanduser()


def _is_private(status: os.stat_result) -> bool:
    """Its contents are executed, so nobody else may have written them."""
    if not hasattr(os, "getuid"):  # Windows keeps the cache in the user's own profile
        return True
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    """The code that was stored under this key, if it is there and undamaged."""
    with contextlib.suppress(OSError, RuntimeError):
        if _is_private(folder().stat()):
            with open(folder() / (key + _SUFFIX), "rb") as file:
                checksum, code = file.read(hashlib.sha256().digest_size), file.read()
                if _is_private(os.fstat(file.fileno())) and checksum == _checksum(key, code):
                    return code
    return None


def write(key: str, code: bytes) -> None:
    """Store the code if that is possible. Several processes may do so at once."""
    with contextlib.suppress(OSError, RuntimeError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder().stat()):
            return
        descriptor, partial = tempfile.mkstemp(_SUFFIX, dir=folder())
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, code) + code)
            os.replace(partial, folder() / (key + _SUFFIX))
        finally:
            Path(partial).unlink(missing_ok=True)
        if len(files := list(folder().glob(f"*{_SUFFIX}"))) > _MAX_FILES:
            for path in sorted(files, key=os.path.getmtime)[: _MAX_FILES // 2]:
                path.unlink()
