"""Playing whole games for a score, with no learning."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.envs.backends.atari import AtariBatch
from a3c.envs.batch import EnvBatch, Episode
from a3c.envs.metrics import as_fields, mean_metrics
from a3c.experience.recorder import Recorder
from a3c.policy.network import Network, as_tensors
from a3c.policy.normalizer import Tensors

STALL_STEPS = 2000  # over two minutes of Atari with no reward and no life lost

# Called before each step with the observations, the recurrent state and the scores so far.
StepCallback = Callable[[Tensors, Tensor, np.ndarray], None]


@torch.no_grad()
def play_episodes(
    network: Network,
    envs: EnvBatch,
    count: int,
    greedy: bool,
    on_step: StepCallback,
    record: bool = False,
    forfeits: bool = True,
) -> list[Episode]:
    """One game in each of `count` envs; taking the first to finish would favour short games.

    A stalled Atari game is forfeited: random actions play it out, and only its losses count.
    So it ends soon, and a policy gains nothing by refusing to play.
    """
    playing = np.arange(count)
    envs.reset(playing)
    state = network.initial_state(count)
    scores, quiet = np.zeros(envs.size), np.zeros(envs.size, np.int64)
    games: dict[int, Episode] = {}
    recorder = Recorder(envs.observation_codec, envs.action_codec) if record else None
    while len(playing):
        batch = as_tensors({k: x[playing] for k, x in envs.observation.items()}, network.device)
        on_step(batch, state, scores)
        chosen, state = network.act(batch, state, greedy)
        actions = chosen.cpu().numpy()
        forfeited = quiet >= STALL_STEPS
        if forfeited.any():
            random = torch.randint(envs.action_codec.sizes[0], actions.shape).numpy()
            actions = np.where(forfeited[playing, None], random, actions)

        step = envs.step(actions, playing)
        scores += np.where(forfeited, np.minimum(step.rewards, 0), step.rewards)
        if recorder:
            recorder.add(playing, batch, actions, step)
        if forfeits and isinstance(envs, AtariBatch):
            quiet[playing] += 1
            quiet[((step.rewards != 0) | step.life_lost) & ~forfeited] = 0
        if envs.forgets_each_life:
            state = network.forget(
                state, torch.from_numpy(step.life_lost[playing]).to(state.device)
            )
        if step.episodes:
            for i, game in step.episodes.items():
                games[i] = game._replace(score=float(scores[i]), forfeited=bool(forfeited[i]))
            going = ~(step.terminated | step.truncated)[playing]
            playing, state = playing[going], state[torch.from_numpy(going)]
    return [
        games[i]._replace(recording=recorder.take(i) if recorder else None) for i in range(count)
    ]


@dataclass(frozen=True)
class Scores:
    """The result of an evaluation."""

    returns: list[float]
    lengths: list[int]
    success_rate: float | None = None
    cut_short: int = 0
    info: dict[str, float] = field(default_factory=dict)  # means of the env's own metrics
    forfeits: int = 0

    @classmethod
    def of(cls, games: Sequence[Episode], atari: bool) -> "Scores":
        returns = [game.score for game in games]
        finished = [game.score for game in games if not game.cut_short]
        if atari and finished:
            # A game cut while it was being lost has escaped the worst. Elsewhere the length
            # limit is part of the task, and scores stay as they are.
            returns = [
                min(x.score, *finished) if x.cut_short and x.score <= 0 else x.score for x in games
            ]
        judged = any(game.success is not None for game in games)
        return cls(
            returns,
            [game.length for game in games],
            sum(bool(game.success) for game in games) / len(games) if judged else None,
            sum(game.cut_short for game in games),
            mean_metrics(game.metrics for game in games),
            sum(game.forfeited for game in games),
        )

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))

    @property
    def min(self) -> float:
        return min(self.returns)

    @property
    def max(self) -> float:
        return max(self.returns)

    @property
    def confidence_interval(self) -> tuple[float, float] | None:
        """Student's 95% interval for the mean; None for a single game."""
        freedom = len(self.returns) - 1
        if not freedom:
            return None
        series = 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
        t = {1: 12.706, 2: 4.303, 3: 3.182}.get(freedom, series)
        margin = t * self.std / math.sqrt(freedom)
        return self.mean - margin, self.mean + margin

    def log_fields(self) -> dict[str, Any]:
        fields = {
            "reward_mean": self.mean,
            "reward_std": self.std,
            "length_mean": float(np.mean(self.lengths)),
            "test_episodes": len(self.returns),
            "cut_short": self.cut_short,
            "forfeits": self.forfeits,
            **as_fields(self.info),
        }
        return fields if self.success_rate is None else fields | {"success_rate": self.success_rate}
