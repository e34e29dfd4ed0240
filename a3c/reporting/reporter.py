"""Sends a run's messages and metrics to the terminal, the log files, the plots and trackers."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from a3c.config.settings import FileSettings, Limits
from a3c.envs.lookup import EnvSource
from a3c.envs.metrics import MAX_METRICS, PREFIX, in_row
from a3c.errors import describe, printable
from a3c.experience.report import LoggedEpisode
from a3c.reporting import advice, text
from a3c.reporting.display import Display
from a3c.reporting.run_folder import RunFolder
from a3c.reporting.runs import Run
from a3c.reporting.text import Row
from a3c.tracking.base import Tracker
from a3c.tracking.tensorboard import TensorBoard

_FIRST_PLOT_SECONDS = 5.0
_PLOT_SHARE = 0.01  # the fraction of one core that redrawing rewards.png may take
_HURRIED_PLOT_SECONDS = 2.0  # how long an interrupted run waits for its final plots
_MAX_CHARTS = 4 * MAX_METRICS  # an env may keep inventing new names for its metrics


class Reporter:
    """All output of one run. If a log cannot be written, it warns and training goes on."""

    def __init__(
        self,
        settings: FileSettings,
        limits: Limits,
        source: EnvSource,
        folder: RunFolder,
        collapse: advice.CollapseWatch | None,
    ) -> None:
        self._settings, self._source, self._folder = settings, source, folder
        self._display = Display(settings, limits)
        self._collapse = collapse
        self._warned: set[str] = set()
        self._episodes: list[tuple[int, str]] = []  # numbered lines not yet in episodes.csv
        self._painter: threading.Thread | None = None
        self._next_plot = time.monotonic() + _FIRST_PLOT_SECONDS
        self._trackers: list[Tracker] = [TensorBoard()] if settings.tensorboard_logger else []
        self._charts: set[str] = set()  # the names of the metrics that the trackers have
        for tracker in self._trackers:
            tracker.start(folder.path)
        with self._writing():
            (folder.path / "test.log").touch()  # for tail -f

    def close(self) -> None:
        self._display.close()
        for tracker in self._trackers:
            with self._writing():
                tracker.close()

    def note(self, message: str) -> None:
        """Print a line, unless the run is quiet, and add it to events.log."""
        self._display.line(message)
        self.record(message)

    def warn(self, message: str, details: str = "") -> None:
        """Print a warning on standard error, even if quiet, and add it to events.log."""
        message = f"Warning: {message}\n{details}".rstrip()
        self._display.warning(message)
        self.record(message)

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.warn(message)

    def add_episodes(self, episodes: list[LoggedEpisode], seconds: float) -> None:
        """Buffer finished training episodes until the next `write_episodes`."""
        for steps, number, episode in episodes:
            success = "" if episode.success is None else int(episode.success)
            line = f"{number},{steps},{seconds:.2f},{episode.score:.9g},{episode.length},{success}"
            self._episodes.append((number, line))

    def write_episodes(self) -> None:
        """Append the buffered episodes of all workers to episodes.csv, in order."""
        episodes, self._episodes = sorted(self._episodes), []
        if episodes:
            self._append("episodes.csv", "\n".join(line for _, line in episodes))

    def train_row(self, row: Row) -> None:
        """Log and show a row of training metrics, and redraw rewards.png if that is due."""
        self.write_episodes()
        self._log("train", row)
        self._display.train_row(row)
        if self._collapse and (warning := self._collapse.check(row)):
            self.warn_once(warning)
        if time.monotonic() >= self._next_plot and not (self._painter and self._painter.is_alive()):
            self._paint(final=False)

    def test_row(self, row: Row, is_best: bool) -> None:
        """Log and show the result of an evaluation."""
        line = text.test_line(row, is_best)
        self._log("test", row)
        self._append("test.log", line)
        self._display.test_row(row, line, is_best)

    def finish(self, summary: Row, best: Row, best_model: Path) -> None:
        """Write summary.json, print the closing lines and draw the final plots."""
        with self._writing():
            self._folder.write_json("summary.json", summary)
        if summary["error"]:
            self.record(f"Error: {summary['error']}")
        self._display.close()
        for line in advice.closing_lines(
            summary, best, self._settings, self._source, best_model, self._folder.path
        ):
            self.note(line)
        hurried = summary["stop_reason"] == "interrupted"
        self._paint(final=True).join(_HURRIED_PLOT_SECONDS if hurried else None)

    def _log(self, kind: str, row: Row) -> None:
        self._append("metrics.jsonl", json.dumps({"kind": kind} | row))
        for tracker in self._trackers:
            with self._writing():
                tracker.log(dict(self._charted(kind, row)), row["steps"])
        if len(in_row(row)) == MAX_METRICS:
            self.warn_once(
                f"At most {MAX_METRICS} numbers of the env's info are logged. If it has more, "
                "put those that matter first or last."
            )

    def _charted(self, kind: str, row: Row) -> Iterator[tuple[str, float]]:
        """Yield the row's metrics under their names in a tracker, such as "train/entropy"."""
        for name, value in row.items():
            chart = printable(f"{kind}/{name}")
            has_room = len(self._charts) < _MAX_CHARTS or not name.startswith(PREFIX)
            if name != "steps" and (has_room or chart in self._charts):
                self._charts.add(chart)
                yield chart, value

    def record(self, message: str) -> None:
        """Add a line to events.log, without printing it."""
        self._append("events.log", f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(message)}")

    def _append(self, name: str, line: str) -> None:
        with self._writing():
            self._folder.append(name, line)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Recreate the log folder if it was deleted, and turn a failed write into a warning."""
        with contextlib.suppress(OSError):  # the write then fails too
            if self._folder.restore():
                self.warn(f"{self._folder.path} was deleted; it is created again for new logs.")
        try:
            yield
        except FileNotFoundError:
            pass  # it is being deleted, and the next write recreates it
        except OSError as error:
            self.warn_once(
                f"Could not write in {self._folder.path}: {text.write_failure(error)}. "
                "Training goes on."
            )

    def _paint(self, final: bool) -> threading.Thread:
        """Draw the plots in a thread, since the supervisor must keep watching its children."""
        earlier = self._painter

        def paint() -> None:
            from a3c.reporting import plots

            if earlier:
                earlier.join()
            started = time.thread_time()
            try:
                with self._writing():
                    run = Run(self._folder.path)
                    plots.save(plots.draw_rewards([run]), self._folder.path / "rewards.png")
                    if final:
                        plots.save(
                            plots.draw_diagnostics([run]), self._folder.path / "diagnostics.png"
                        )
            except Exception as error:
                self.warn_once(f"Could not draw the plots ({describe(error)}).")
            self._next_plot = time.monotonic() + (time.thread_time() - started) / _PLOT_SHARE

        # Not a daemon: Python aborts if it shuts down while a thread is inside matplotlib.
        self._painter = threading.Thread(target=paint, daemon=False)
        self._painter.start()
        return self._painter
