"""What a training process has seen since it last reported."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from a3c.envs.batch import Episode

RECENT_GAMES = 20


@dataclass
class Report:
    games: list[Episode] = field(default_factory=list)  # the latest only, to keep messages small
    sums: dict[str, float] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)  # by activity
    faults: Counter[str] = field(default_factory=Counter)

    def add_games(self, games: list[Episode]) -> None:
        self.games = (self.games + games)[-RECENT_GAMES:]

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if math.isfinite(value):
                self.sums[name] = self.sums.get(name, 0) + value
                self.counts[name] += 1

    def add_time(self, activity: str, seconds: float) -> None:
        self.seconds[activity] = self.seconds.get(activity, 0) + seconds

    def absorb(self, other: "Report") -> None:
        self.add_games(other.games)
        for name, total in other.sums.items():
            self.sums[name] = self.sums.get(name, 0) + total
        for activity, seconds in other.seconds.items():
            self.add_time(activity, seconds)
        self.counts += other.counts
        self.faults += other.faults

    def take_means(self) -> dict[str, float]:
        means = {name: total / self.counts[name] for name, total in self.sums.items()}
        self.sums, self.counts = {}, Counter()
        return means
