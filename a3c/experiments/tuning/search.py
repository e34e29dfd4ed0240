"""Running a study's trials, and stopping the poor ones early."""

import statistics
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from a3c.errors import BadInput, Interrupted
from a3c.experiments.labels import label
from a3c.experiments.launch.board import Board, warn
from a3c.experiments.launch.member import Home, Member
from a3c.experiments.launch.pool import Pool
from a3c.experiments.launch.request import Flags, Setting, plain
from a3c.experiments.tuning.space import Space, draw
from a3c.reporting.text import Row
from a3c.runtime.processes.signals import StopSignals

if TYPE_CHECKING:
    from a3c.experiments.tuning.study import Study

SEEDS = 2**32


@dataclass
class _Trial:
    record: Any  # Optuna's
    tests_reported: int = 0
    percent: int = -1


def objective(tests: list[Row]) -> float:
    """The mean of the later half of the tests, so that one lucky test counts for little."""
    return statistics.fmean(row["reward_mean"] for row in tests[len(tests) // 2 :])


def promise(tests: list[Row]) -> float:
    """What pruning goes by: half the tests, and half the training games.

    Early tests mislead, since the greedy actions of barely trained weights can do well by
    chance. Training games alone would count against settings that explore.
    """
    tested = objective(tests)
    return (tested + float(tests[-1].get("train_reward", tested))) / 2


class Search:
    def __init__(
        self, study: "Study", home: Home, flags: Flags, base: Setting, space: Space, defaults: Flags
    ) -> None:
        """`defaults` is the point of the space that stands for `base`, if there is one."""
        self._study, self._home, self._flags, self._space = study, home, flags, space
        self._defaults = defaults
        self._base, self._seed = base, base.plan.settings.processes.seed
        self._trials: dict[Member, _Trial] = {}
        self._members: list[Member] = []

    def run(self, most: int, quiet: bool) -> None:
        """Returns when the study has `most` trials that have ended, in whichever process."""
        study, signals = self._study, StopSignals()
        board = Board(f"{most} trials in {self._home.logs}", self._members, quiet)
        try:
            with signals.caught(), board, Pool() as pool:
                while not signals.received and (pool.running or not study.is_over(most)):
                    if pool.has_room(self._base) and (record := study.ask(most, self._seed)):
                        self._start(record, pool)
                    ended = pool.poll()
                    for member in pool.running:
                        if member.state == "running" and not self._goes_on(member):
                            pool.stop(member, "pruned")
                    for member in () if signals.received else ended:
                        self._end(member)
                        board.ended(member)
                    study.keep_alive([trial.record for trial in self._trials.values()])
                    board.refresh()
        finally:
            for trial in self._trials.values():
                study.give_back(trial.record)
        if signals.received:
            raise Interrupted(signals.received)

    def _start(self, record: Any, pool: Pool) -> None:
        chosen = draw(self._space, record)
        shown = label({name: plain(value) for name, value in chosen.items()})
        name, title = f"trial-{record.number}", f"trial {record.number}: {shown}"
        try:
            # As flags, the defaults' own values would turn off the rules that adapt them.
            is_base = chosen == self._defaults
            setting = self._base if is_base else Setting.checked(self._flags | chosen)
        except BadInput as error:  # values that are fine alone may not go together
            warn(f"{title} failed: {error}")
            self._study.end(record, "failed", None, error=str(error), steps=0)
            return
        seed = (self._seed + record.number) % SEEDS
        member = Member(self._home, name, title, setting, seed, scored=False)
        self._trials[member] = _Trial(record)
        if member.folder.path.exists() or member.models.exists():
            raise BadInput(
                f"{name} of another study is in {self._home.logs} or {self._home.models}; "
                "delete both folders, or choose another --name"
            )
        self._members.append(member)
        pool.start(member)

    def _goes_on(self, member: Member) -> bool:
        trial = self._trials[member]
        while trial.tests_reported < len(member.tests):
            trial.tests_reported += 1
            tests = member.tests[: trial.tests_reported]
            percent = round(100 * member.share_done(tests[-1]))
            if trial.percent < percent < 100:
                trial.percent = percent
                if not self._study.goes_on(trial.record, percent, promise(tests)):
                    return False
        return True

    def _end(self, member: Member) -> None:
        if member.state == "done":
            self._goes_on(member)  # too late for this trial, but later ones are held against it
        value = objective(member.tests) if member.tests else None
        facts = {name: member.latest.get(name, 0) for name in ("steps", "seconds")}
        record = self._trials.pop(member).record
        self._study.end(record, member.state, value, error=member.error, **facts)
        member.score = {"reward_mean": value}  # for the table
