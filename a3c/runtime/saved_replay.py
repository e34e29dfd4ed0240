"""Keeping the replay buffer through a restart, a kill, --resume and --load."""

import contextlib
import itertools
import os
import shutil
import time
from pathlib import Path

from a3c.config.options import flag
from a3c.errors import BadInput
from a3c.experience import replay_files
from a3c.experience.replay import Replay, Rows, replay_bytes
from a3c.models.checkpoint import load_checkpoint
from a3c.models.library import same_env
from a3c.runtime.plan import Plan
from a3c.shared.communicator import Communicator
from a3c.storage import replacing

_CHUNKS = 16  # in a worker's full buffer; each save writes the newest chunk again
_MAX_TIME_SHARE = 0.02  # of a worker's time
# If one of these differs, the saved steps do not describe the new run's task.
_TASK_SETTINGS = (
    *("env_kwargs", "wrapper", "skip_rate", "pooled_frames", "clip_rewards", "episodic_life"),
    "her",
)


class ReplaySaver:
    """Fills a learner's buffer from the run's folder, and saves its new rows as the run goes.

    Under MPI every rank calls each method together, and rank 0 reads and writes the files.
    """

    def __init__(self, plan: Plan, replay: Replay, worker: int, ranks: Communicator) -> None:
        self._plan, self._replay, self._worker, self._ranks = plan, replay, worker, ranks
        saved = plan.model_folder, plan.task.observations
        for rows in ranks.scatter(
            lambda rank: replay_files.load_share(*saved, worker + rank, plan.learners)
        ):
            replay.append(rows)
        self._first = self._saved = replay.written  # the newest chunk's rows
        self._saves = plan.saves_replay
        self._names: dict[int, str] = {}  # of each rank's newest chunk
        self._due = time.monotonic() + plan.settings.files.checkpoint_interval

    def save(self, is_last: bool = False) -> bool:
        """Save the new rows, if it is time to or the run is ending. False if a write failed."""
        plan, replay, started = self._plan, self._replay, time.monotonic()
        if not self._saves or not (is_last or self._ranks.broadcast(started >= self._due)):
            return True
        if is_last:
            replay.close_segments()
        is_full = is_last or replay.written - self._first >= replay.capacity / _CHUNKS
        new = replay.export(self._first) if replay.written > self._saved else None
        chunks, is_saved = self._ranks.gather((new, is_full)), True
        try:
            for rank, (rows, is_complete) in enumerate(chunks):
                if rows:
                    self._write(rank, rows, is_complete)
        except OSError:
            is_saved = False
        if self._ranks.broadcast(is_saved):  # otherwise the next save tries these rows again
            self._saved = replay.written
            self._first = replay.written if is_full else self._first
            self._names = {k: x for k, x in self._names.items() if not chunks[k][1]}
        pause = (time.monotonic() - started) / _MAX_TIME_SHARE
        self._due = time.monotonic() + max(plan.settings.files.checkpoint_interval, pause)
        return is_saved

    def _write(self, rank: int, rows: Rows, is_complete: bool) -> None:
        folder, learners = self._plan.model_folder, self._plan.learners
        if rank not in self._names:
            self._names[rank] = replay_files.new_file(folder, self._worker + rank, learners).name
        replay_files.save_rows(rows, folder / self._names[rank])
        if is_complete:
            replay_files.prune(folder, self._replay.capacity * learners)


def describe(plan: Plan) -> list[str]:
    """The opening lines about the buffer. Raises `BadInput` if a saved chunk is damaged."""
    if not plan.replay:
        return []
    size, steps = replay_bytes(plan.task, plan.replay) / 1e6, plan.replay.replay_size
    where = "in memory and on disk" if plan.saves_replay else "in memory"
    lines = [f"Replay memory: {size:,.0f} MB when full, for {steps:,} steps, {where}"]
    folder, changed = _saved_buffer(plan)
    if changed:
        flags = " and ".join(map(flag, changed))
        lines.append(f"The replay buffer starts empty, because its saved steps had another {flags}")
    elif folder:
        lines.append(f"Restoring {replay_files.saved_steps(folder):,} steps of replay")
    elif plan.start:
        lines.append("The replay buffer starts empty, because none was saved with the model")
    return lines


def prepare_folder(plan: Plan) -> None:
    """Leave in the run's model folder the chunks that it should start with, and no others."""
    own, (source, changed) = plan.model_folder, _saved_buffer(plan)
    for unfinished in own.glob(".partial-replay-*"):
        unfinished.unlink()
    if source and changed and plan.resumed:
        places = (own / f"old-replay-{n}" for n in itertools.count(1))
        (aside := next(x for x in places if not x.exists())).mkdir()
        for path in replay_files.replay_files(own):
            path.replace(aside / path.name)
    elif source and not changed and not plan.resumed:
        for path in replay_files.replay_files(source):
            with contextlib.suppress(FileNotFoundError):  # that run may be training, and pruning
                _link_or_copy(path, own / path.name)


def _link_or_copy(path: Path, copy: Path) -> None:
    try:
        os.link(path, copy)  # safe, since a save replaces a chunk and never writes into it
    except OSError:
        with replacing(copy) as partial:
            shutil.copyfile(path, partial)


def _saved_buffer(plan: Plan) -> tuple[Path | None, list[str]]:
    """The folder with the buffer of the run that this one starts from, if there is one.

    Also returns the settings in which the two runs differ, and which make its steps unusable.
    """
    if not (plan.replay and (owner := plan.start)):
        return None, []
    folder = Path(owner.origin).parent
    if not replay_files.replay_files(folder):
        return None, []
    if not plan.resumed:  # the chunks go with the last.pt beside them
        try:
            owner = load_checkpoint(folder / "last.pt")
        except BadInput:
            return None, []
    if owner.run_id != plan.start.run_id or not owner.task.fits(plan.task):
        return None, []
    old, new = owner.settings.to_plain(), plan.settings.to_plain()
    old["her"], new["her"] = bool(old["her"]), bool(new["her"])  # any strategy takes the same rows
    changed = [name for name in _TASK_SETTINGS if old[name] != new[name]]
    is_other = plan.has_other_env if plan.resumed else not same_env(old["env"], new["env"])
    return folder, ["env"] if is_other else changed
