"""Saving replay buffers, and dividing the saved rows among any number of workers."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from a3c.envs.spaces.observations import MASK, ObservationCodec
from a3c.errors import BadInput
from a3c.experience.replay import Rows, column
from a3c.storage import replacing
from a3c.upgrades import FORMAT_VERSION
from a3c.upgrades.replay import upgrade


def replay_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("replay-*.npz"))


def pending_file(folder: Path, worker: int) -> Path:
    """Where a worker saves. The old set of files stays until every worker has done so."""
    return folder / f"pending-replay-{worker}.npz"


def discard_pending(folder: Path) -> None:
    for path in folder.glob("pending-replay-*.npz"):
        path.unlink()


def commit(folder: Path, workers: int) -> bool:
    """Replace the old files by the pending ones, if those are complete."""
    pending = [pending_file(folder, worker) for worker in range(workers)]
    if not all(path.exists() for path in pending):
        discard_pending(folder)
        return False
    old = set(replay_files(folder))
    new = {path.replace(path.with_name(path.name.removeprefix("pending-"))) for path in pending}
    for path in old - new:
        path.unlink()
    return True


def _to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"__array__": value.tolist()}
    return value.item() if isinstance(value, np.generic) else None


def _from_json(table: dict[str, Any]) -> Any:
    return np.array(table["__array__"]) if "__array__" in table else table


def save_rows(rows: Rows, path: Path) -> None:
    arrays: dict[str, Any] = rows | {"format_version": FORMAT_VERSION}
    if "infos" in rows:  # as JSON, since loading must not unpickle
        text = json.dumps(rows["infos"].tolist(), default=_to_json, skipkeys=True)
        arrays["infos"] = np.frombuffer(text.encode(), np.uint8)
    with replacing(path) as partial:
        np.savez(partial, **arrays)


def _read(path: Path, names: list[str] | None = None) -> Rows:
    try:
        with np.load(path) as archive:
            rows = {name: archive[name] for name in names or archive}
        if "infos" in rows:
            infos = json.loads(rows["infos"].tobytes(), object_hook=_from_json)
            rows["infos"] = np.array(infos, object)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} is damaged; delete it to resume without it") from error
    return rows


def saved_steps(folder: Path) -> int:
    return sum(int((_read(p, ["remaining"])["remaining"] > 0).sum()) for p in replay_files(folder))


def load_share(folder: Path, codec: ObservationCodec, worker: int, workers: int) -> list[Rows]:
    """Return this worker's part of each saved buffer. Parts begin and end with whole segments."""
    shares = []
    for path in replay_files(folder):
        rows = upgrade(_read(path), codec)
        ends = np.concatenate([[0], (rows["remaining"] == 1).nonzero()[0] + 2])
        start, stop = (ends[(len(ends) - 1) * k // workers] for k in (worker, worker + 1))
        share = {name: x[start:stop].copy() for name, x in rows.items()}
        # The ring buffer may have overwritten the start of the first segment.
        share["elapsed"] = np.minimum(share["elapsed"], np.arange(stop - start))
        # The run may have changed its --action-mask since.
        mask = share.pop(column(MASK), True)
        if MASK in codec.arrays:
            share[column(MASK)] = np.full((stop - start, *codec.arrays[MASK][0]), mask)
        shares.append(share)
    return shares
