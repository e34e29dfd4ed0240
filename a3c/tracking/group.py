"""Turns a run's log rows and summary into calls to all of its trackers."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from a3c.envs.metrics import MAX_METRICS, PREFIX, as_number
from a3c.errors import printable
from a3c.tracking.base import Outcome, TrackedRun, Tracker

_MAX_CHARTS = 4 * MAX_METRICS  # an env may keep inventing new names for its metrics


class TrackerGroup:
    """The trackers of one run, of which there may be none."""

    def __init__(self) -> None:
        self._open: list[Tracker] = []
        self._charts: set[str] = set()
        self._steps, self._has_secrets = 0, False

    def start(self, trackers: Sequence[Tracker], run: TrackedRun) -> None:
        self._open, self._steps = list(trackers), run.first_step
        self._has_secrets = "***" in repr(run.settings)  # as `without_secrets` leaves them
        for tracker in trackers:
            tracker.start(run)

    def log(self, kind: str, row: dict[str, Any]) -> None:
        """Log a "train" or "test" row of metrics.jsonl, with names such as "train/entropy"."""
        if not self._open:
            return
        metrics, self._steps = {}, max(self._steps, row["steps"])
        for name, value in row.items():
            chart, number = printable(f"{kind}/{name}"), as_number(value)
            has_room = len(self._charts) < _MAX_CHARTS or not name.startswith(PREFIX)
            if name != "steps" and number is not None and (has_room or chart in self._charts):
                self._charts.add(chart)
                metrics[chart] = number
        for tracker in self._open:
            tracker.log(metrics, row["steps"])

    def finish(self, summary: dict[str, Any], best_model: Path) -> None:
        """Close the trackers with the scores in summary.json and with the best model."""
        found = {k: as_number(x) for k, x in summary.items() if k.startswith(("best_", "final_"))}
        scores = {name: x for name, x in found.items() if x is not None}
        if interval := summary.get("final_reward_interval"):
            scores["final_reward_low"], scores["final_reward_high"] = interval
        # A model holds the env's keywords in full, so one with a password stays on this machine.
        model = best_model.absolute() if best_model.is_file() and not self._has_secrets else None
        self._close(Outcome(summary["stop_reason"], summary["steps"], scores, model))

    def abandon(self) -> None:
        """Close the trackers if the run ended without reaching `finish`."""
        self._close(Outcome("interrupted", self._steps, {}, None))

    def _close(self, outcome: Outcome) -> None:
        with contextlib.ExitStack() as closing:  # all are closed, even after a second Ctrl-C
            while self._open:
                closing.callback(self._open.pop().close, outcome)
