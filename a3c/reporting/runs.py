"""Finding runs, reading their logs, and grouping the seeds of one setting."""

import difflib
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from a3c import references
from a3c.config.options import options_of
from a3c.config.settings import DEFAULTS, Limits
from a3c.config.sources import RECORD_KEYS, as_json
from a3c.errors import BadInput
from a3c.reporting.run_folder import RunFolder, runs_in
from a3c.reporting.text import Row

SWEEP_FILE = "sweep.json"
# Keys of config.json that do not affect learning. Runs that differ only in these are seeds of
# one setting.
INCIDENTAL = frozenset(
    {
        *("seed", "run_name", "log_dir", "save_model_dir", "quiet"),
        *("tensorboard_logger", "checkpoint_interval", "keep_every_steps", "save_replay"),
        *("timeout", "max_restarts", *RECORD_KEYS),
    }
)
_DEFAULTS = as_json(DEFAULTS)


class Run:
    """The log folder of a live, finished or killed run. Each file is read on first use."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder, self.name = path, RunFolder(path), path.resolve().name

    @cached_property
    def config(self) -> Row:
        """config.json, with the default for each setting that it lacks. Empty if unreadable."""
        return (saved := self.folder.read_config()) and _DEFAULTS | saved

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """The "train" and the "test" rows of metrics.jsonl."""
        return self.folder.read_rows()

    @property
    def given(self) -> Row:
        """The settings that the user gave."""
        return dict(self.config.get("origins", {}).get("asked", {}))

    @cached_property
    def setting(self) -> Row:
        """The settings that the seeds of one experiment have in common."""
        return learning_settings(self.config)

    @property
    def has_log(self) -> bool:
        return (self.path / "metrics.jsonl").is_file()

    @property
    def is_finished(self) -> bool:
        """Whether it reached its end. For a run with no limit or target, Ctrl-C is that end."""
        reason = self.folder.read_json("summary.json").get("stop_reason")
        has_limit = any(self.config.get(name) is not None for name in options_of([Limits]))
        failed = reason in (None, "error") or (reason == "interrupted" and has_limit)
        return bool(self.config) and self.has_log and not failed


def plain(value: Any) -> Any:
    """A setting's value as JSON holds it. Code becomes its name, the same in every process."""
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    if callable(value) or isinstance(value, str):  # each process gives a lambda another suffix
        return re.sub(r"<[0-9a-f]{8}>", "", references.name_of(value))
    return value


def learning_settings(settings: Row) -> Row:
    """The settings that affect learning, as JSON holds them."""
    return {name: plain(value) for name, value in settings.items() if name not in INCIDENTAL}


def find_runs(sources: Iterable[Any], log_dir: Path) -> list[Run]:
    """Find each run once, including those that a sweep has planned but not started.

    Args:
        sources: names or folders of runs and sweeps, results of `train` or `sweep`, or lists
            of these.
        log_dir: where names are looked up.
    """
    found: dict[Path, Run] = {}
    for source in sources:
        if isinstance(source, Iterable) and not isinstance(source, str):
            runs = find_runs(source, log_dir)
        else:
            runs = list(map(Run, _folders_of(Path(getattr(source, "log_dir", source)), log_dir)))
        found |= {run.path.resolve(): run for run in runs}
    return list(found.values())


def _folders_of(name: Path, log_dir: Path) -> list[Path]:
    for folder in (name.parent if name.name == "metrics.jsonl" else name, log_dir / name):
        planned = [folder / run for run in RunFolder(folder).read_json(SWEEP_FILE)]
        if runs := sorted({*planned, *runs_in(folder)}):
            return runs
    alike = difflib.get_close_matches(name.name, [x.name for x in log_dir.glob("*/")], 1, 0.78)
    fix = f"did you mean {alike[0]}?" if alike else "give its folder, or --log-dir"
    raise BadInput(f"there is no run or sweep {str(name)[:200]!r}, here or in {log_dir}; {fix}")


def group_seeds(runs: Iterable[Run]) -> list[list[Run]]:
    """Group the runs that differ only in their seed.

    A repeated seed is no independent sample, so it starts another group.
    """
    groups: list[list[Run]] = []
    for run in runs:
        alike = (x for x in groups if run.config and x[0].setting == run.setting)
        seed = run.config.get("seed")
        if group := next((x for x in alike if all(y.config["seed"] != seed for y in x)), None):
            group.append(run)
        else:
            groups.append([run])
    return groups
