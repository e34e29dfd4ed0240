"""TensorBoard. Its event files go to logs/NAME/tensorboard, so a sweep's runs share a folder."""

import time
from typing import Any

from a3c.tracking.base import Outcome, TrackedRun, Tracker, as_text


class TensorBoard(Tracker):
    def start(self, run: TrackedRun) -> None:
        from tensorboard.compat.proto import event_pb2
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._event = event_pb2.Event
        self._writer = EventFileWriter(str(run.log_dir / "tensorboard"), flush_secs=5)
        # This hides the steps that a killed run logged after the checkpoint it resumes from.
        self._write(run.first_step + 1, session_log={"status": event_pb2.SessionLog.START})
        values = {
            k: x if isinstance(x, int | float) else as_text(x) for k, x in run.settings.items()
        }
        self._write(run.first_step, summary=hparams_pb(values, trial_id=run.run_id))

    def log(self, metrics: dict[str, float], steps: int) -> None:
        scalars = [{"tag": name, "simple_value": value} for name, value in metrics.items()]
        self._write(steps, summary={"value": scalars})

    def close(self, outcome: Outcome) -> None:
        self.log(outcome.scores, outcome.steps)
        self._writer.close()

    def _write(self, steps: int, **content: Any) -> None:
        self._writer.add_event(self._event(wall_time=time.time(), step=steps, **content))
