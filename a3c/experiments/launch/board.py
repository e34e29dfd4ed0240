"""An experiment in the terminal: one live table of its runs, or a plain line as each ends."""

import contextlib
import sys
import time
from collections import Counter

from rich import box
from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from a3c.errors import printable
from a3c.experiments.launch.member import Member
from a3c.reporting import text

_REFRESH_SECONDS = 0.5
# What the screen needs besides the table's rows, and besides a label and a seed.
_OTHER_LINES, _OTHER_COLUMNS = 7, 51
_STYLES = {
    "running": "cyan",
    "done": "green",
    "failed": "red",
    "pruned": "yellow",
    "stopped": "yellow",
    "waiting": "dim",
}


class Board:
    """A closed pipe or terminal does not end the experiment."""

    def __init__(self, title: str, members: list[Member], quiet: bool) -> None:
        self._title, self._members, self._quiet = title, members, quiet
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._live: Live | None = None
        if sys.stdout.isatty() and not self._console.is_dumb_terminal and not quiet:
            self._live = Live(console=self._console, auto_refresh=False)
        self._began, self._drawn_at = time.monotonic(), 0.0

    def __enter__(self) -> "Board":
        if self._live:
            self._live.start()
        else:
            done = sum(member.state == "done" for member in self._members)
            say(self._title + f", {done} of them done before" * bool(done), self._quiet)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.update(self._table() if self._members else "")
                self._live.stop()

    def refresh(self) -> None:
        if self._live and time.monotonic() - self._drawn_at >= _REFRESH_SECONDS:
            self._drawn_at = time.monotonic()
            with contextlib.suppress(OSError):
                self._live.update(self._table(), refresh=True)

    def ended(self, member: Member) -> None:
        if member.error:
            warn(f"{member} failed: {member.error}")
        elif not self._live:
            steps, seconds = member.latest.get("steps", 0), member.latest.get("seconds", 0)
            figures = f"steps {steps:>10,}  {text.clock(seconds)}  reward {_reward(member):>9}"
            say(f"{member.state:7} {figures}  {member}", self._quiet)

    def _table(self) -> RenderableType:
        counts = Counter(member.state for member in self._members)
        states = ", ".join(f"{counts[state]} {state}" for state in _STYLES if counts[state])
        table = Table(
            title=Text(printable(self._title), "bold"),
            caption=Text(f"{states}   {text.clock(time.monotonic() - self._began)}"),
            title_justify="left",
            caption_justify="left",
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        seed_width = max(len("seed"), *(len(str(member.seed)) for member in self._members), 0)
        room = max(self._console.width - _OTHER_COLUMNS - seed_width, 8)
        table.add_column("setting", no_wrap=True, max_width=room)
        table.add_column("seed", justify="right")
        table.add_column("state", min_width=7)
        table.add_column("", width=8)
        for name in ("steps", "time", "reward"):
            table.add_column(name, justify="right", min_width=7, no_wrap=True)
        for member in self._shown():
            row, style = member.latest, _STYLES[member.state]
            share = 1 if member.state == "done" else member.share_done(row)
            table.add_row(
                Text(printable(member.label or member.setting.plan.algorithm.__name__)),
                str(member.seed),
                Text(member.state, style),
                ProgressBar(1, share, complete_style=style, finished_style=style),
                text.compact(float(f"{row['steps']:.3g}")) if row else "",
                text.clock(row["seconds"]) if row else "",
                _reward(member) if row else "",
            )
        return table

    def _shown(self) -> list[Member]:
        """As many as fit the screen: those that run, and their neighbours."""
        members = self._members
        running = [i for i, x in enumerate(members) if x.state == "running"] or [len(members)]
        nearest = sorted(range(len(members)), key=lambda i: min(abs(i - j) for j in running))
        return [members[i] for i in sorted(nearest[: max(self._console.height - _OTHER_LINES, 1)])]


def _reward(member: Member) -> str:
    """The final score, and until there is one the latest test."""
    return text.score((member.score or (member.tests or [{}])[-1]).get("reward_mean"))


def say(message: str, quiet: bool = False) -> None:
    if not quiet:
        with contextlib.suppress(OSError):
            print(printable(message), flush=True)


def warn(message: str) -> None:
    with contextlib.suppress(OSError):
        print(printable(f"Warning: {message}"), file=sys.stderr, flush=True)
