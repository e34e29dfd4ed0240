"""Numbers and log lines as people read them."""

import errno
from typing import Any

from a3c.errors import printable

Row = dict[str, Any]


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def score(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.2f}" if value == 0 or 0.1 <= abs(value) < 1e7 else f"{value:.3g}"


def one_line(name: str) -> str:
    return printable(name).replace("\n", r"\n")


def compact(number: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(number) >= size:
            return f"{number / size:.4g}{unit}"
    return f"{number:g}"


def _position(row: Row) -> str:
    return f"{clock(row['seconds'])}  steps {row['steps']:>10,}  episodes {row['episodes']:>6,}"


def train_line(row: Row, speed: float) -> str:
    return f"train {_position(row)}  reward {score(row.get('train_reward'))}  {speed:,.0f} steps/s"


def test_line(row: Row, is_best: bool, label: str = "test") -> str:
    reward = f"{score(row['reward_mean'])} +/- {score(row['reward_std'])}"
    line = f"{label:5} {_position(row)}  reward {reward}"
    if "success_rate" in row:
        line += f"  success {row['success_rate']:.0%}"
    line += f"  length {row['length_mean']:,.0f}  games {row['test_episodes']}"
    if row["cut_short"]:
        line += f"  ({row['cut_short']} of {row['test_episodes']} cut short)"
    if row.get("forfeits"):
        line += f"  ({row['forfeits']} of {row['test_episodes']} forfeited)"
    return line + "  best" * is_best


def write_failure(error: Exception) -> str:
    """The cause, and the fix where it is known."""
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return f"{getattr(error, 'strerror', None) or error}{'; free some space' * full}"
