"""The interface that every experiment tracker implements."""

import abc
from pathlib import Path


class Tracker(abc.ABC):
    """Receives the metrics of one run, in the main process."""

    @abc.abstractmethod
    def start(self, log_dir: Path) -> None:
        """Open the tracked run."""

    @abc.abstractmethod
    def log(self, metrics: dict[str, float], steps: int) -> None:
        """Record metrics, with names such as "train/entropy", at this number of env steps."""

    @abc.abstractmethod
    def close(self) -> None:
        """Write out whatever is buffered, and end the tracked run."""
