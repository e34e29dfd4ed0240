"""Sends a run's news to the terminal, the log files, the plots and TensorBoard."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c.config.settings import FileSettings, Limits
from a3c.envs.lookup import EnvSource
from a3c.envs.metrics import MAX_METRICS, PREFIX, in_row
from a3c.errors import describe, import_extra, printable
from a3c.experience.report import LoggedEpisode
from a3c.reporting import advice, text
from a3c.reporting.display import Display
from a3c.reporting.run_folder import RunFolder
from a3c.reporting.text import Row

_FIRST_PLOT_SECONDS = 5.0
_PLOT_SHARE = 0.01  # of one core
_HURRIED_PLOT_SECONDS = 2.0
_MAX_CHARTS = 4 * MAX_METRICS  # an env may make up new names for its metrics without end


class Reporter:
    """A log that cannot be written costs a warning, never the run."""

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
        self._games: list[tuple[int, str]] = []  # not yet written
        self._painter: threading.Thread | None = None
        self._next_plot = time.monotonic() + _FIRST_PLOT_SECONDS
        self._board: Any = None
        self._charts: set[str] = set()  # TensorBoard's
        if settings.tensorboard_logger:
            module = import_extra("torch.utils.tensorboard", "--tensorboard-logger", "tensorboard")
            self._board = module.SummaryWriter(str(folder.path / "tensorboard"), flush_secs=5)
        with self._writing():
            (folder.path / "test.log").touch()  # for tail -f

    def __enter__(self) -> "Reporter":
        return self

    def __exit__(self, *exception: object) -> None:
        self._display.close()
        if self._board:
            with self._writing():
                self._board.close()

    def note(self, message: str) -> None:
        self._display.line(message)
        self.record(message)

    def warn(self, message: str, details: str = "") -> None:
        message = f"Warning: {message}\n{details}".rstrip()
        self._display.warning(message)
        self.record(message)

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.warn(message)

    def games(self, games: list[LoggedEpisode], seconds: float) -> None:
        """They wait for `write_episodes`, which puts several workers' in order."""
        for steps, number, game in games:
            success = "" if game.success is None else int(game.success)
            line = f"{number},{steps},{seconds:.2f},{game.score:.9g},{game.length},{success}"
            self._games.append((number, line))

    def write_episodes(self) -> None:
        games, self._games = sorted(self._games), []
        if games:
            with self._writing():
                self._folder.append("episodes.csv", "\n".join(line for _, line in games))

    def train_row(self, row: Row) -> None:
        self.write_episodes()
        self._log("train", row)
        self._display.train_row(row)
        if self._collapse and (warning := self._collapse.check(row)):
            self.warn_once(warning)
        if time.monotonic() >= self._next_plot and not (self._painter and self._painter.is_alive()):
            self._paint(final=False)

    def test_row(self, row: Row, is_best: bool) -> None:
        line = text.test_line(row, is_best)
        self._log("test", row)
        with self._writing():
            self._folder.append("test.log", line)
        self._display.test_row(row, line, is_best)

    def finish(self, summary: Row, best: Row, best_model: Path) -> None:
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
        with self._writing():
            self._folder.append("metrics.jsonl", json.dumps({"kind": kind} | row))
            for name, value in row.items() if self._board else ():
                chart = printable(f"{kind}/{name}")
                has_room = len(self._charts) < _MAX_CHARTS or not name.startswith(PREFIX)
                if name != "steps" and (has_room or chart in self._charts):
                    self._charts.add(chart)
                    self._board.add_scalar(chart, value, row["steps"])
        if len(in_row(row)) == MAX_METRICS:
            self.warn_once(
                f"At most {MAX_METRICS} numbers of the env's info are logged. If it has more, "
                "put those that matter first or last."
            )

    def record(self, message: str) -> None:
        with self._writing():
            stamp = time.strftime("%Y-%m-%d %H:%M:%S")
            self._folder.append("events.log", f"{stamp} {printable(message)}")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with contextlib.suppress(OSError):  # the write then fails too
            if self._folder.restore():
                self.warn(f"{self._folder.path} was deleted, and is made again for what follows.")
        try:
            yield
        except FileNotFoundError:
            pass  # it is being deleted, and the next write makes it again
        except OSError as error:
            self.warn_once(
                f"Could not write in {self._folder.path}: {text.write_failure(error)}. "
                "Training goes on."
            )

    def _paint(self, final: bool) -> threading.Thread:
        """In a thread, because drawing takes longer than the supervisor may look away."""
        earlier = self._painter

        def paint() -> None:
            from a3c.reporting import plots

            if earlier:
                earlier.join()
            started = time.thread_time()
            try:
                with self._writing():
                    run = plots.Run.read(self._folder)
                    plots.save(plots.draw_rewards([run]), self._folder.path / "rewards.png")
                    if final:
                        plots.save(
                            plots.draw_diagnostics([run]), self._folder.path / "diagnostics.png"
                        )
            except Exception as error:
                self.warn_once(f"Could not draw the plots ({describe(error)}).")
            self._next_plot = time.monotonic() + (time.thread_time() - started) / _PLOT_SHARE

        # No daemon: Python aborts if it shuts down while a thread is inside matplotlib.
        self._painter = threading.Thread(target=paint, daemon=False)
        self._painter.start()
        return self._painter
