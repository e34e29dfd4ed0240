"""Finding runs, reading their logs, and grouping the seeds of one setting."""

import contextlib
import difflib
import os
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
from a3c.reporting.run_folder import RunFolder
from a3c.reporting.text import Row

SWEEP_FILE = "sweep.json"
# Keys of config.json that do not affect learning. Runs that differ only in these are seeds of
# one setting.
INCIDENTAL = frozenset(
    {
        *("seed", "run_name", "log_dir", "save_model_dir", "quiet"),
        *("tensorboard_logger", "checkpoint_interval", "keep_every_steps", "save_replay"),
        *("tracker", "keep_curriculum", "timeout", "max_restarts", *RECORD_KEYS),
    }
)
_DEFAULTS = as_json(DEFAULTS)
# A config.json whose values lack these types is damaged, or another program's.
_TYPES = {"env": str, "algo": str, "seed": int, "env_kwargs": dict, "wrapper": list}


class Run:
    """The log folder of a live, finished or killed run. Each file is read on first use."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder, self.name = path, RunFolder(path), path.resolve().name

    @cached_property
    def config(self) -> Row:
        """config.json, with the default for each setting that it lacks. Empty if unreadable."""
        with contextlib.suppress(TypeError, ValueError, AttributeError, LookupError):
            config = _DEFAULTS | (saved := self.folder.read_config())
            if "env" in saved and all(isinstance(config[k], x) for k, x in _TYPES.items()):
                return config
        return {}

    @cached_property
    def summary(self) -> Row:
        """summary.json. Empty while the run is live, and after a kill."""
        return self.folder.read_json("summary.json")

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """The "train" and the "test" rows of metrics.jsonl."""
        return self.folder.read_rows()

    @property
    def given(self) -> Row:
        """The settings that the user gave."""
        asked = self.config["origins"]["asked"]
        if "run_name" in asked:  # the release did not record them, so all are listed as asked
            return {name: x for name, x in asked.items() if x != _DEFAULTS.get(name)}
        return dict(asked)

    @cached_property
    def setting(self) -> Row:
        """What the seeds of one experiment have in common: the settings and the task."""
        digest, calls = self.config.get("env_digest"), self.summary.get("env_calls")
        whole = learning_settings(self.config) | {"env_digest": digest, "env_calls": calls}
        # An empty setting equals one that an earlier release did not have.
        return {name: x for name, x in whole.items() if x is not None and x != []}

    @property
    def sweep(self) -> str | None:
        """The name of the sweep that this run is part of."""
        parent = self.path.resolve().parent
        return parent.name if is_experiment(parent) else None

    @property
    def model_folders(self) -> list[Path]:
        """Where the run's models may be, likeliest first, since folders get moved and renamed."""
        logs, models = (Path(str(self.config.get(key))) for key in ("log_dir", "save_model_dir"))
        here, parents = self.path.resolve().parent, [models]
        if not (logs.is_absolute() or models.is_absolute()):
            parents.insert(0, Path(os.path.normpath(here / os.path.relpath(models, logs))))
        if self.sweep:
            parents.insert(0, parents[0].parent / self.sweep)
        names = self.name, str(self.config.get("run_name"))
        return list(dict.fromkeys(parent / name for parent in parents for name in names))

    @property
    def has_log(self) -> bool:
        return (self.path / "metrics.jsonl").is_file()

    @property
    def is_finished(self) -> bool:
        """Whether it reached its end. For a run with no limit or target, Ctrl-C is that end."""
        reason = self.summary.get("stop_reason")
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
    _unify_env_ids(list(found.values()))
    return list(found.values())


def _unify_env_ids(runs: list[Run]) -> None:
    """Treat `Maze-v0` as `mazes:Maze-v0`, where that is the only id of its name."""
    full: dict[str, set[str]] = {}
    for env in {run.setting.get("env", "") for run in runs}:
        full.setdefault(env.partition(":")[2], set()).add(env)
    for run in runs:
        if run.config and len(ids := full.get(run.setting["env"], set())) == 1:
            run.setting["env"] = min(ids)


def is_experiment(folder: Path) -> bool:
    """Whether it is the log folder of a sweep or of a search."""
    return any((folder / name).exists() for name in (SWEEP_FILE, "study.db", "trial-0"))


def runs_of(folder: Path) -> list[Path]:
    """The folder itself if it is a run's. Else the runs in it, and those of the sweeps in it."""
    if (folder / "metrics.jsonl").is_file() or (folder / "events.log").is_file():
        return [folder]
    sweeps = [folder, *(file.parent for file in folder.glob(f"*/{SWEEP_FILE}"))]
    planned = [sweep / name for sweep in sweeps for name in RunFolder(sweep).read_json(SWEEP_FILE)]
    return sorted({*planned, *(log.parent for log in folder.glob("*/metrics.jsonl"))})


def _folders_of(name: Path, log_dir: Path) -> list[Path]:
    for folder in (name.parent if name.name == "metrics.jsonl" else name, log_dir / name):
        if runs := runs_of(folder):
            return runs
    alike = difflib.get_close_matches(name.name, [x.name for x in log_dir.glob("*/")], 1, 0.78)
    fix = f"did you mean {alike[0]}?" if alike else "give its folder, or --log-dir"
    raise BadInput(
        f"there is no run {str(name)[:200]!r}, nor such a sweep, here or in {log_dir}; {fix}"
    )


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
