"""What a training process has seen since it last reported."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from a3c.envs.batch import Episode

RECENT_EPISODES = 20
# Every episode is logged up to this many, then every 10th up to ten times as many, and so on.
UNTHINNED_EPISODES = 100_000


class LoggedEpisode(NamedTuple):
    steps: int  # of the run, after the rollout in which it ended
    number: int
    episode: Episode


@dataclass
class Report:
    recent: list[Episode] = field(default_factory=list)  # only the latest, to keep messages small
    logged: list[LoggedEpisode] = field(default_factory=list)  # for episodes.csv
    unnumbered: list[Episode] = field(default_factory=list)
    ended: int = 0  # episodes
    sums: dict[str, float] = field(default_factory=dict)  # of the learner's metrics
    counts: Counter[str] = field(default_factory=Counter)
    seconds: dict[str, float] = field(default_factory=dict)  # by activity
    faults: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)  # each is shown once in a run
    largest_reward: float = 0.0  # in absolute value, without spikes; 0 if rewards are clipped
    has_converged: bool = False

    def add_episodes(self, episodes: list[Episode]) -> None:
        self.recent = (self.recent + episodes)[-RECENT_EPISODES:]
        self.unnumbered += episodes
        self.ended += len(episodes)

    def number_episodes(self, steps: int, episodes: int) -> None:
        """Number the newest episodes for the log, from the run's counts that include them."""
        newest, self.unnumbered = self.unnumbered, []
        for number, episode in enumerate(newest, episodes - len(newest) + 1):
            stride = 1
            while number > stride * UNTHINNED_EPISODES:
                stride *= 10
            if number % stride == 0:
                self.logged.append(LoggedEpisode(steps, number, episode._replace(metrics={})))

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if math.isfinite(value):  # the user's algorithm may give a tensor or a NumPy number
                self.sums[name] = self.sums.get(name, 0) + float(value)
                self.counts[name] += 1

    def add_time(self, activity: str, seconds: float) -> None:
        self.seconds[activity] = self.seconds.get(activity, 0) + seconds

    def absorb(self, other: "Report") -> None:
        """Add another report's metrics, times and faults to this one's."""
        for name, total in other.sums.items():
            self.sums[name] = self.sums.get(name, 0) + total
        for activity, seconds in other.seconds.items():
            self.add_time(activity, seconds)
        self.counts.update(other.counts)
        self.faults.update(other.faults)

    def take_means(self) -> dict[str, float]:
        """Return the mean of each metric since the last call."""
        means = {name: total / self.counts[name] for name, total in self.sums.items()}
        self.sums, self.counts = {}, Counter()
        return means
