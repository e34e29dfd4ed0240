"""Seeing a fixed list of runs to its end, over as many calls as it takes."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from a3c import system
from a3c.config.settings import FileSettings, Settings
from a3c.errors import BadInput, Interrupted
from a3c.experiments.launch.board import Board
from a3c.experiments.launch.member import Home, Member
from a3c.experiments.launch.pool import Pool
from a3c.experiments.launch.request import Flags, recorded, refuse_changes
from a3c.reporting.run_folder import RunFolder
from a3c.runtime.processes.signals import StopSignals
from a3c.storage import ensure_writable

SWEEP_FILE = "sweep.json"


def find_home(name: str, flags: Flags) -> Home:
    files: FileSettings = Settings(**flags).files
    home = Home(Path(files.log_dir), Path(files.save_model_dir)) / name
    if (home.logs / "config.json").exists() or (home.models / "last.pt").exists():
        raise BadInput(f"a single run named {name!r} exists; choose another --name")
    return home


@contextlib.contextmanager
def claimed(home: Home, wait: bool = False) -> Iterator[None]:
    """Makes the folders, and holds them against any other process."""
    ensure_writable(home.logs, "--log-dir")
    ensure_writable(home.models, "--save-model-dir")
    while True:
        with system.locked(home.logs) as held:
            if held:
                yield
                return
        if not wait:
            raise BadInput(f"the sweep in {home.logs} is still running; wait for it, or stop it")
        time.sleep(0.2)


def finish(
    home: Home, members: list[Member], title: str, quiet: bool, cold_start: bool = False
) -> None:
    """Runs those that are not done. Call it with the home claimed."""
    folder, signals = RunFolder(home.logs), StopSignals()
    records = folder.read_json(SWEEP_FILE)
    for member in members:
        _enrol(member, records)
    folder.write_json(SWEEP_FILE, records)
    waiting = [member for member in members if member.state == "waiting"]
    with signals.caught(), Board(title, members, quiet) as board, Pool(cold_start) as pool:
        while (waiting or pool.running) and not signals.received:
            while waiting and pool.has_room(waiting[0].setting):
                pool.start(waiting.pop(0))
            for member in pool.poll():
                if signals.received and member.error:  # Ctrl-C reached the run first
                    member.state, member.error = "stopped", None
                board.ended(member)
                records[member.name]["wall_seconds"] = member.wall_seconds
                with contextlib.suppress(OSError):  # only the timing would be lost
                    folder.write_json(SWEEP_FILE, records)
            board.refresh()
    if signals.received:
        raise Interrupted(signals.received)


def _enrol(member: Member, records: Flags) -> None:
    """Records the run's flags, or holds it to those that it began with."""
    flags, began = recorded(member.flags), (member.folder.path / "config.json").exists()
    if not began and (member.models / "last.pt").exists():
        raise BadInput(
            f"{member.models} holds a model whose logs are gone; delete "
            f"{member.home.models} to start again, or choose another --name"
        )
    if began and member.name not in records:
        raise BadInput(f"{member.folder.path} is no run of this sweep; choose another --name")
    if began:
        refuse_changes(str(member.folder.path), records[member.name]["flags"], flags)
        member.wall_seconds = records[member.name].get("wall_seconds")
        member.follow()
    records[member.name] = {"flags": flags, "wall_seconds": member.wall_seconds}
    if member.is_trained and (member.score or not (member.models / "best.pt").exists()):
        member.state = "done"
