"""Recording pictures in formats that browsers play."""

import contextlib
import errno
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from a3c.errors import BadInput
from a3c.reporting.text import write_failure
from a3c.storage import ensure_writable, replacing

Recorder = Callable[[np.ndarray], None]

# OpenCV's wheels cannot write H.264, and browsers do not play its default, mp4v.
_CODECS = {".webm": "VP80", ".mp4": "vp09"}
_MAX_GIF_PIXELS = 500e6  # a GIF is built in memory
_FASTEST_GIF = 50  # pictures a second; browsers slow down anything faster


@contextlib.contextmanager
def open_video(path: Path, fps: float) -> Iterator[Recorder]:
    """The file appears, whole, when the block ends."""
    suffix = path.suffix.lower()
    if suffix not in (*_CODECS, ".gif") or path.is_dir():
        raise BadInput(f"--video takes a file name that ends in .webm, .mp4 or .gif, not {path}")
    ensure_writable(path.parent, "--video")
    recorder = _gif if suffix == ".gif" else _movie
    # FFmpeg would take the "run-12:" of a relative name for a protocol.
    with contextlib.ExitStack() as cleanup:
        partial = cleanup.enter_context(replacing(path.absolute()))
        yield cleanup.enter_context(recorder(partial, fps))
        try:
            cleanup.close()
        except OSError as error:
            raise BadInput(f"could not save {path}: {write_failure(error)}") from error


@contextlib.contextmanager
def _movie(path: Path, fps: float) -> Iterator[Recorder]:
    writer = cv2.VideoWriter()
    size, written = None, 0

    def record(picture: np.ndarray) -> None:
        nonlocal size, written
        if size is None:
            size = picture.shape[1], picture.shape[0]
            with _silenced_stderr():  # FFmpeg complains about a tag that it then accepts
                writer.open(
                    str(path), cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()]), fps, size
                )
            if not writer.isOpened():
                raise BadInput(f"this OpenCV cannot write {path.suffix}; record a .gif instead")
        # A picture of another size would be dropped without a word.
        with _silenced_stderr():
            writer.write(cv2.cvtColor(cv2.resize(picture, size), cv2.COLOR_RGB2BGR))
        written += 1

    try:
        yield record
    finally:
        with _silenced_stderr():
            writer.release()
    if _count_pictures(path) < written:  # OpenCV reports no failed write
        raise OSError(errno.ENOSPC, "it was cut short, as on a full disk")


def _count_pictures(path: Path) -> int:
    with _silenced_stderr():
        reader = cv2.VideoCapture(str(path))
        count = sum(1 for _ in iter(reader.grab, False))
        reader.release()
    return count


@contextlib.contextmanager
def _gif(path: Path, fps: float) -> Iterator[Recorder]:
    frames: list[Image.Image] = []
    stride, seen = int(np.ceil(fps / _FASTEST_GIF)), 0

    def record(picture: np.ndarray) -> None:
        nonlocal seen
        if seen % stride == 0 and len(frames) * picture.size / 3 < _MAX_GIF_PIXELS:
            frames.append(Image.fromarray(picture).quantize(128, Image.Quantize.FASTOCTREE))
        seen += 1

    yield record
    if len(frames) * stride < seen:
        kept = len(frames) * stride / fps
        print(f"Warning: the GIF holds the first {kept:.0f} s; .webm holds all.", file=sys.stderr)
    milliseconds = round(100 * stride / fps) * 10
    frames[0].save(
        path, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )


@contextlib.contextmanager
def _silenced_stderr() -> Iterator[None]:
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
