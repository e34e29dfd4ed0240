"""What a training process has seen since it last reported."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from a3c.envs.batch import Episode

RECENT_EPISODES = 20
# Every game is logged up to this many; then every 10th up to ten times as many, and so on.
UNTHINNED_EPISODES = 100_000


class LoggedEpisode(NamedTuple):
    steps: int  # the run's, after the rollout in which it ended
    number: int
    game: Episode


@dataclass
class Report:
    games: list[Episode] = field(default_factory=list)  # the latest only, to keep messages small
    logged: list[LoggedEpisode] = field(default_factory=list)  # for episodes.csv
    unnumbered: list[Episode] = field(default_factory=list)
    sums: dict[str, float] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)  # by activity
    faults: Counter[str] = field(default_factory=Counter)
    largest_reward: float = 0.0  # in size, without spikes; 0 if rewards are clipped
    has_converged: bool = False

    def add_episodes(self, games: list[Episode]) -> None:
        self.games = (self.games + games)[-RECENT_EPISODES:]
        self.unnumbered += games

    def number_episodes(self, steps: int, episodes: int) -> None:
        """Takes the run's counts, just after the newest games were added to them."""
        games, self.unnumbered = self.unnumbered, []
        for number, game in enumerate(games, episodes - len(games) + 1):
            stride = 1
            while number > stride * UNTHINNED_EPISODES:
                stride *= 10
            if number % stride == 0:
                self.logged.append(LoggedEpisode(steps, number, game._replace(metrics={})))

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if math.isfinite(value):  # the user's algorithm may give a tensor or a NumPy number
                self.sums[name] = self.sums.get(name, 0) + float(value)
                self.counts[name] += 1

    def add_time(self, activity: str, seconds: float) -> None:
        self.seconds[activity] = self.seconds.get(activity, 0) + seconds

    def absorb(self, other: "Report") -> None:
        self.games = (self.games + other.games)[-RECENT_EPISODES:]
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
