"""Sends a run's settings, metrics and best model to experiment trackers.

To add a tracker, subclass `Tracker` in a new file here, add it to `TRACKERS`, add its name to the
`tracker` setting, and give it an extra of that name in pyproject.toml.
"""

from a3c.tracking.base import Tracker
from a3c.tracking.mlflow import MLflow
from a3c.tracking.tensorboard import TensorBoard
from a3c.tracking.wandb import WeightsAndBiases

# By the value of --tracker, which is also the name of the client library and of its extra.
TRACKERS: dict[str, type[Tracker]] = {
    "wandb": WeightsAndBiases,
    "mlflow": MLflow,
    "tensorboard": TensorBoard,
}
