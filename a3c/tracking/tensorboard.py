"""Writes TensorBoard event files to logs/NAME/tensorboard."""

from pathlib import Path

from a3c.errors import import_extra
from a3c.tracking.base import Tracker


class TensorBoard(Tracker):
    def start(self, log_dir: Path) -> None:
        module = import_extra("torch.utils.tensorboard", "--tensorboard-logger", "tensorboard")
        self._writer = module.SummaryWriter(str(log_dir / "tensorboard"), flush_secs=5)

    def log(self, metrics: dict[str, float], steps: int) -> None:
        for name, value in metrics.items():
            self._writer.add_scalar(name, value, steps)

    def close(self) -> None:
        self._writer.close()
