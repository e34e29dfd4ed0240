"""MLflow. Its own variables, such as MLFLOW_TRACKING_URI, apply as usual."""

import contextlib
import os
import re
import time
from typing import ClassVar

from a3c.tracking.base import PROJECT, Outcome, TrackedRun, Tracker, as_text

_RUN_ID_TAG = "a3c.run_id"
_SQLITE = "sqlite:///"
_STATUSES = {"error": "FAILED", "interrupted": "KILLED"}
_MAX_VALUE = 6000  # characters in a parameter
_MAX_NAME = 250


class MLflow(Tracker):
    variables: ClassVar = {"MLFLOW_DISABLE_TELEMETRY": "true"}

    def start(self, run: TrackedRun) -> None:
        import filelock
        import mlflow

        uri = mlflow.get_tracking_uri()
        with contextlib.ExitStack() as cleanup:
            if uri.startswith(_SQLITE):  # two runs that create its tables at once would corrupt it
                cleanup.enter_context(filelock.FileLock(f"{uri.removeprefix(_SQLITE)}.lock"))
            self._client = mlflow.MlflowClient()
            experiment = self._experiment(run)
        tags = {_RUN_ID_TAG: run.run_id} | ({"a3c.sweep": run.group} if run.group else {})
        earlier = self._client.search_runs([experiment], f"tags.`{_RUN_ID_TAG}` = '{run.run_id}'")
        tracked = earlier[0] if earlier else self._client.create_run(experiment, tags=tags)
        self._id = tracked.info.run_id
        self._client.update_run(self._id, "RUNNING", run.name)
        self._log_settings(run, tracked.data.params)
        self.note(f"MLflow run: {self._id}")

    def _experiment(self, run: TrackedRun) -> str:
        """Return the id of the run's experiment, which is created if necessary."""
        from mlflow import MlflowException

        if given := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return given
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or run.group or PROJECT
        try:
            return str(self._client.create_experiment(name))
        except MlflowException:
            if not (existing := self._client.get_experiment_by_name(name)):
                raise
            return str(existing.experiment_id)

    def _log_settings(self, run: TrackedRun, known: dict[str, str]) -> None:
        """Log the settings as parameters. Those cannot change, so a later value becomes a tag."""
        from mlflow.entities import Param, RunTag

        values = {name: as_text(value)[:_MAX_VALUE] for name, value in run.settings.items()}
        new = [Param(name, value) for name, value in values.items() if name not in known]
        changed = [RunTag(f"resumed.{k}", x) for k, x in values.items() if known.get(k, x) != x]
        self._client.log_batch(self._id, params=new, tags=changed)

    def log(self, metrics: dict[str, float], steps: int) -> None:
        from mlflow.entities import Metric

        now = round(time.time() * 1000)
        batch = [Metric(_legal(name), value, now, steps) for name, value in metrics.items()]
        self._client.log_batch(self._id, batch)

    def close(self, outcome: Outcome) -> None:
        try:
            self.log(outcome.scores, outcome.steps)
            self._client.set_tag(self._id, "stop_reason", outcome.stop_reason)
            if outcome.best_model:
                self._client.log_artifact(self._id, str(outcome.best_model))
        finally:
            self._client.set_terminated(self._id, _STATUSES.get(outcome.stop_reason, "FINISHED"))


def _legal(name: str) -> str:
    """Return a metric's name in a form that MLflow accepts: a plain relative path.

    An env can give its metrics any name. Other characters are written as _XX, in hexadecimal.
    """
    illegal = r"[^\w/. -]|(?<=/)[/.]|[/. ]$"
    return re.sub(illegal, lambda found: f"_{ord(found[0]):02x}", name)[:_MAX_NAME]
