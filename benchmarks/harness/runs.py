"""Running main.py as a user would, and reading what it wrote."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT

RELEASE = "b2aabd9"
MPIEXEC = str(Path(sys.executable).with_name("mpiexec.gforker"))


@dataclass
class Run:
    process: "subprocess.Popen[bytes]"
    folder: Path
    began: float
    wall: float = 0.0

    def wait(self) -> "Run":
        if self.process.wait():
            sys.exit(f"The run failed:\n{self.output}")
        self.wall = time.monotonic() - self.began
        return self

    def wait_for(self, condition: Callable[[], object], pause: float = 0.05) -> None:
        while not condition():
            if self.process.poll() is not None:
                sys.exit(f"The run ended early:\n{self.output}")
            time.sleep(pause)

    @property
    def output(self) -> str:
        return (self.folder / "output").read_text()

    @property
    def summary(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "logs/run/summary.json").read_text()))

    def model(self, name: str = "best") -> Path:
        return self.folder / f"trained_models/run/{name}.pt"

    def unreadable_model(self) -> str | None:
        from a3c.errors import BadInput
        from a3c.models.checkpoint import load_checkpoint

        try:
            for name in ("best", "last"):
                load_checkpoint(self.model(name)).network()
        except BadInput as error:
            return str(error)
        return None

    def latest(self, field: str) -> float:
        rows = self.rows("train")
        return float(rows[-1][field]) if rows else 0.0

    def rows(self, kind: str) -> list[dict[str, Any]]:
        path = self.folder / "logs/run/metrics.jsonl"
        whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [row for row in map(json.loads, whole_lines) if row["kind"] == kind]

    def members(self) -> dict[int, str]:
        """The run's living processes, with their names."""
        found = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                head, _, tail = stat.read_text().rpartition(")")
                state, _, _, session = tail.split()[:4]
                if int(session) == self.process.pid and state != "Z":
                    found[int(stat.parent.name)] = head.partition("(")[2]
        return found

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        def send(number: signal.Signals) -> None:
            for pid in self.members():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)

    def survivors(self) -> dict[int, str]:
        """Processes that are still there two seconds after the main one has gone."""
        deadline = time.monotonic() + 2
        while (found := self.members()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return found


@contextlib.contextmanager
def training(
    flags: str, ranks: int = 0, folder: Path | None = None, root: Path = ROOT
) -> Iterator[Run]:
    """A run named "run", in `folder` or else a temporary one, with the checkout at `root`."""
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks else []
    command = [*launcher, sys.executable, str(root / "main.py"), "--run-name", "run"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "output", "a") as output:
            process = subprocess.Popen(
                command + shlex.split(flags),
                cwd=folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            yield Run(process, folder, time.monotonic())
        finally:
            process.kill()
            process.wait()


@contextlib.contextmanager
def release_checkout() -> Iterator[Path]:
    """A copy of the last release, with its Python compiled, as this checkout's is."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for root in folder, ROOT:
            subprocess.run([sys.executable, "-m", "compileall", "-q", f"{root}/a3c"], check=True)
        yield Path(folder)


def memory_mb(pid: int, *fields: str) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(fields)) / 1024
