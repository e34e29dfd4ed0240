"""The interface that every experiment tracker implements."""

import abc
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

PROJECT = "a3c"  # the W&B project or MLflow experiment, unless the user names another
_SECRET = r"(?i:\w*(?:password|passwd|secret|token|(?:api|access|private)_?key))"  # a keyword


def without_secrets(value: Any, name: str = "") -> Any:
    """Return settings with "***" for each password or key, since a tracker may upload them."""
    if isinstance(value, dict):
        return {key: without_secrets(x, str(key)) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets(x, name) for x in value]
    if not isinstance(value, str):
        return value
    value = re.sub(rf'("{_SECRET}": ?)"(\\.|[^"\\])*"', r'\1"***"', value)  # a wrapper's JSON
    value = re.sub(r"(://[^/:@\s]*):[^\s/]*@", r"\1:***@", value)
    return "***" if re.fullmatch(_SECRET, name) else value


@dataclass(frozen=True)
class TrackedRun:
    """What a tracker is told as a run starts.

    Attributes:
        run_id: stays the same when the run is resumed.
        name: the run's name.
        group: the name of the sweep or search that the run belongs to, if any.
        settings: every setting, as in config.json.
        log_dir: the run's log folder, as an absolute path.
        first_step: 0, or the env step that a resumed run continues from.
    """

    run_id: str
    name: str
    group: str | None
    settings: dict[str, Any]
    log_dir: Path
    first_step: int


@dataclass(frozen=True)
class Outcome:
    """What a tracker is told as a run ends.

    Attributes:
        stop_reason: as in summary.json.
        steps: the env steps of the whole run.
        scores: `final_reward`, `best_reward` and the like, where the run has them.
        best_model: the absolute path of best.pt, if there is one.
    """

    stop_reason: str
    steps: int
    scores: dict[str, float]
    best_model: Path | None


class Tracker(abc.ABC):
    """Records one run. It may be slow or raise errors, since it gets a process of its own.

    Import the client library in `start`, so that it is loaded only in that process.

    Args:
        note: shows the user a line, such as the address of the tracked run.
        warn: shows the user a warning.
    """

    # Environment variables that are set before the client library is imported.
    variables: ClassVar[dict[str, str]] = {}

    def __init__(self, note: Callable[[str], None], warn: Callable[[str], None]) -> None:
        self.note, self.warn = note, warn

    @abc.abstractmethod
    def start(self, run: TrackedRun) -> None:
        """Create the tracked run, or reopen the one that has this `run_id`."""

    @abc.abstractmethod
    def log(self, metrics: dict[str, float], steps: int) -> None:
        """Record metrics, with names such as "train/entropy", at this number of env steps.

        `steps` may be lower than in the last call, since an evaluation reports the step at which
        its weights were taken.
        """

    @abc.abstractmethod
    def close(self, outcome: Outcome) -> None:
        """Record the outcome, write out whatever is buffered, and end the tracked run."""


def as_text(setting: Any) -> str:
    """Return a setting's value for a tracker that stores text: text as it is, the rest as JSON."""
    return setting if isinstance(setting, str) else json.dumps(setting, ensure_ascii=False)
