"""One run of an experiment, as the parent sees it: its files, its state and its latest rows."""

import contextlib
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from a3c.experiments.launch.job import Order
from a3c.experiments.launch.request import LIMITS, Setting
from a3c.experiments.scores import kept_score
from a3c.reporting.run_folder import RunFolder
from a3c.reporting.text import Row

OUTPUT_FILE = "output.log"


@dataclass(frozen=True)
class Home:
    """An experiment's two folders. Each of its runs has a folder in both."""

    logs: Path
    models: Path

    def __truediv__(self, name: str) -> "Home":
        return Home(self.logs / name, self.models / name)


@dataclass(eq=False)
class Member:
    home: Home
    name: str
    label: str
    setting: Setting
    seed: int
    scored: bool = True
    state: str = "waiting"  # then running, and done, failed, pruned or stopped
    error: str | None = None
    wall_seconds: float | None = None
    latest: Row = field(default_factory=dict)  # the newest train row
    tests: list[Row] = field(default_factory=list)
    score: Row = field(default_factory=dict)
    _read_bytes: int = 0

    def __str__(self) -> str:
        return f"{self.label} seed={self.seed}".lstrip()

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.home.logs / self.name)

    @property
    def models(self) -> Path:
        return self.home.models / self.name

    @property
    def flags(self) -> dict[str, Any]:
        places = {"log_dir": str(self.home.logs), "save_model_dir": str(self.home.models)}
        return self.setting.flags | places | {"run_name": self.name, "seed": self.seed}

    @property
    def summary(self) -> Row:
        return self.folder.read_json("summary.json")

    @property
    def is_trained(self) -> bool:
        return self.summary.get("stop_reason") not in (None, "interrupted", "error")

    def share_done(self, row: Row) -> float:
        """Of the limit that is nearest."""
        flags = self.setting.flags
        shares = [row.get(key, 0) / flags[x] for x, (_, key) in LIMITS.items() if flags.get(x)]
        return float(min(max(shares, default=0), 1))

    def order(self) -> Order:
        """What is left to do. A start that saved nothing is cleared away."""
        trains, resume = not self.is_trained, (self.models / "last.pt").is_file()
        if trains and not resume:
            for folder in (self.folder.path, self.models):
                shutil.rmtree(folder, ignore_errors=True)
            self.latest, self.tests, self._read_bytes = {}, [], 0
        flags = self.flags | {"quiet": True}
        if flags.get("wrapper"):  # as objects, since a name may mean nothing in the run's process
            flags["wrapper"] = [
                (x.build, x.keywords) for x in self.setting.plan.envs.source.wrappers
            ]
        return Order(
            flags,
            self.home.logs / OUTPUT_FILE,
            self.models if resume else None,
            trains,
            self.folder.path if self.scored else None,
        )

    def follow(self) -> None:
        """Reads what the run has written since the last call."""
        self.score = kept_score(self.folder)
        with contextlib.suppress(OSError), open(self.folder.path / "metrics.jsonl", "rb") as file:
            file.seek(self._read_bytes)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read_bytes += len(line)
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    if (row := json.loads(line))["kind"] == "test":
                        self.tests.append(row)
                    else:
                        self.latest = row
