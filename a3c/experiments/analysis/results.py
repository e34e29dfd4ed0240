"""Finding finished runs, and reading from each what a comparison needs."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from a3c.config.settings import OPTIONS
from a3c.errors import BadInput
from a3c.experiments.labels import INCIDENTAL, differences, label
from a3c.experiments.launch.batch import SWEEP_FILE
from a3c.experiments.launch.request import LIMITS, TARGETS, Flags, plain
from a3c.models.library import same_env
from a3c.reporting.run_folder import RunFolder, runs_in
from a3c.reporting.text import Row

_PROPER_NAMES = {option.saved_as: name for name, option in OPTIONS.items() if option.saved_as}
_DEFAULTS = json.loads(json.dumps({name: option.default for name, option in OPTIONS.items()}))


@dataclass(frozen=True)
class Result:
    folder: Path
    config: Flags
    tests: list[Row]

    @classmethod
    def read(cls, path: Path) -> "Result | None":
        """None for a run that has not come to its end."""
        folder = RunFolder(path)
        config = {_PROPER_NAMES.get(key, key): plain(x) for key, x in folder.read_config().items()}
        reason = folder.read_json("summary.json").get("stop_reason")
        # Ctrl-C is the proper end of a run that has no other.
        cut = reason == "interrupted" and any(
            config.get(x) is not None for x in (*LIMITS, *TARGETS)
        )
        if reason in (None, "error") or cut or not config or not (path / "metrics.jsonl").is_file():
            return None
        rows = folder.read_rows()["test"]
        tests = {row["steps"]: row for row in rows if {"reward_mean", "seconds"} <= row.keys()}
        return cls(path, _DEFAULTS | config, list(tests.values()))

    @property
    def setting(self) -> Flags:
        return {name: value for name, value in self.config.items() if name not in INCIDENTAL}

    def cost_of(self, field: str, target: float) -> tuple[float, float]:
        """Steps and seconds to the first full test that met the target; infinite if none did."""
        for row in self.tests:
            full = row.get("test_episodes", math.inf) >= self.config["eval_episodes"]
            if full and row.get(field, -math.inf) >= target:
                return row["steps"], row["seconds"]
        return math.inf, math.inf


def find_runs(names: Iterable[str | Path], log_dir: Path) -> list[Path]:
    """The folders of these runs, and of all the runs of these sweeps, each once."""
    found: dict[Path, Path] = {}
    for name in names:
        runs = next(filter(None, map(_runs_in, (Path(name), log_dir / name))), None)
        if not runs:
            raise BadInput(
                f"there is no run or sweep {str(name)[:200]!r}, here or in {log_dir}; "
                "give its folder, or --log-dir"
            )
        found |= {run.resolve(): run for run in runs}
    if not found:
        raise BadInput("there is nothing to compare; name some runs or a sweep")
    return list(found.values())


def _runs_in(folder: Path) -> list[Path]:
    """With those that a sweep has not begun, so that they are missed."""
    planned = [folder / name for name in RunFolder(folder).read_json(SWEEP_FILE)]
    return sorted({*planned, *runs_in(folder)})


def common_env(results: list[Result]) -> str:
    first = results[0]
    for other in results:
        envs = str(first.config["env"]), str(other.config["env"])
        if not same_env(*envs):
            raise BadInput(
                f"{first.folder} is a run of {envs[0]} and {other.folder} of {envs[1]}; "
                "compare the runs of one env at a time"
            )
    return str(first.config["env"])


def by_setting(results: list[Result]) -> dict[str, list[Result]]:
    """The seeds of each setting, under a label that says what differs."""
    settings: list[Flags] = []
    groups: dict[int, list[Result]] = {}
    for result in sorted(results, key=lambda result: result.config["seed"]):
        setting = result.setting | {"env": None}  # it has two spellings
        if setting not in settings:
            settings.append(setting)
        groups.setdefault(settings.index(setting), []).append(result)
    labels = list(map(label, differences(settings)))
    # Different values can read the same, such as 1 and "1".
    return {
        x if labels.count(x) == 1 else f"{x} ({i + 1})": groups[i] for i, x in enumerate(labels)
    }
