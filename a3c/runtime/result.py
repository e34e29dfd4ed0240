"""What `a3c.train` returns."""

from dataclasses import dataclass
from pathlib import Path

from a3c.errors import BadInput, printable
from a3c.reporting import text
from a3c.reporting.run_folder import RunFolder
from a3c.reporting.text import Row


@dataclass(frozen=True, repr=False)
class TrainResult:
    """Where a run's files are, and the figures of its summary.json."""

    run_name: str
    log_dir: Path
    best_model: Path
    last_model: Path
    stop_reason: str
    steps: int
    episodes: int
    seconds: float
    steps_per_second: float
    best_reward: float | None
    best_success_rate: float | None
    final_reward: float | None = None  # of best.pt, on episodes that had no part in choosing it
    final_reward_interval: list[float] | None = None  # 95%: [low, high]

    def metrics(self, kind: str | None = None) -> list[Row]:
        """Read the run's metrics, as `pandas.DataFrame(result.metrics())` takes them.

        Args:
            kind: "train", "test", or None for both.

        Returns:
            A dict for each row of metrics.jsonl, in the order of their steps.
        """
        if kind not in (None, "train", "test"):
            raise BadInput(f'kind is {kind!r}: expected "train", "test" or None')
        rows = RunFolder(self.log_dir).read_rows()
        chosen = rows[kind] if kind else rows["train"] + rows["test"]
        return sorted(chosen, key=lambda row: row["steps"])

    def __fspath__(self) -> str:
        """A result stands for its best model wherever a model's path is taken."""
        return str(self.best_model)

    def __repr__(self) -> str:
        if self.final_reward is not None:
            score = f"final_reward  {text.score(self.final_reward)}"
            if interval := self.final_reward_interval:
                score += f" (95% interval {' to '.join(map(text.score, interval))})"
        else:
            score = f"best_reward   {text.score(self.best_reward)}"
        lines = [
            f"TrainResult of {self.run_name}",
            score,
            f"steps         {self.steps:,} in {text.clock(self.seconds)}",
            f"stop_reason   {self.stop_reason}",
            f"best_model    {self.best_model}",
            f"log_dir       {self.log_dir}",
        ]
        return printable("\n  ".join(lines))
