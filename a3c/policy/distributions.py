"""Action distributions. Leaner than torch's, whose overhead would dominate a small network.

Actions are [batch, width]; log-probabilities and entropies are [batch].
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_NEVER = -1e9  # a finite logit keeps 0 * log(0) out of the entropy


class Noise(NamedTuple):
    """The random numbers that sample a batch of actions. A part that is None is drawn anew."""

    discrete: Tensor | None = None  # `gumbel_noise`, [batch, choices, the most actions of one]
    continuous: Tensor | None = None  # standard normal, [batch, width]


_NEW_NOISE = Noise()


def gumbel_noise(blank: Tensor) -> Tensor:
    """Fill a tensor with standard Gumbel noise."""
    return blank.exponential_().log_().neg_()


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Set the `scores`, [batch, actions], of illegal actions to minus infinity."""
    return scores if mask is None else torch.where(mask, scores, -math.inf)


class Categorical:
    """Independent categorical choices: Discrete, MultiDiscrete and MultiBinary."""

    def __init__(self, logits: Tensor, sizes: list[int], mask: Tensor | None = None) -> None:
        self._sizes = sizes
        if mask is not None:
            logits = torch.where(mask, logits, _NEVER)
        if len(set(sizes)) == 1:
            table = logits.reshape(-1, len(sizes), sizes[0])
        else:
            rows = logits.split(sizes, 1)
            padded = [functional.pad(x, (0, max(sizes) - x.shape[1]), value=_NEVER) for x in rows]
            table = torch.stack(padded, 1)
        self.log_probs = table.log_softmax(2)

    def probabilities(self) -> Tensor:
        """The probabilities of every choice's actions, concatenated: [batch, sum(sizes)]."""
        rows = zip(self.log_probs.exp().unbind(1), self._sizes, strict=True)
        return torch.cat([row[:, :size] for row, size in rows], 1)

    def mode(self) -> Tensor:
        return self.log_probs.argmax(2)

    def sample(self, noise: Noise = _NEW_NOISE) -> Tensor:
        # The Gumbel-max trick is faster than torch.multinomial.
        if (gumbel := noise.discrete) is None:
            gumbel = gumbel_noise(torch.empty_like(self.log_probs))
        return (self.log_probs + gumbel).argmax(2)

    def barrier(self, floor: float, valid: Tensor | None = None) -> Tensor:
        """A log barrier: minus the mean log of each action's mean probability over the batch.

        The entropy's gradient vanishes as an action becomes rare, and this one's does not. It only
        asks that an action be used somewhere, so the policy can still be sure in each state. It
        has no gradient for an action, one of n, whose mean is above `floor` / n, so that it cannot
        outweigh a small advantage.
        Illegal actions and the rows that are not `valid` are left out.
        """
        log_probs = self.log_probs
        if valid is not None:
            log_probs = torch.where(valid[:, None, None], log_probs, _NEVER)
        legal = (log_probs > _NEVER / 2).sum(0)
        log_means = log_probs.logsumexp(0) - legal.clamp(min=1).log()
        actions = (legal > 0).sum(1, keepdim=True).clamp(min=1)
        log_means = log_means.minimum(math.log(floor) - actions.log())
        return -(log_means * legal / legal.sum(1, keepdim=True).clamp(min=1)).sum()

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(2, actions.unsqueeze(2)).sum((1, 2))

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum((1, 2))


class Gaussian:
    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std.expand_as(mean)

    def mode(self) -> Tensor:
        return self.mean

    def sample(self, noise: Noise = _NEW_NOISE) -> Tensor:
        normal = torch.randn_like(self.mean) if noise.continuous is None else noise.continuous
        return self.mean + self.log_std.exp() * normal

    def log_prob(self, actions: Tensor) -> Tensor:
        distance = (actions - self.mean) * (-self.log_std).exp()
        return -(0.5 * distance.square() + self.log_std + _LOG_ROOT_TWO_PI).sum(1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + _LOG_ROOT_TWO_PI).sum(1)

    def sample_squashed(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return tanh of the sample that standard normal `noise` gives, and its log-density."""
        raw = self.mean + self.log_std.exp() * noise
        # log(1 - tanh(x)^2), in a form that stays finite for large x.
        log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        return raw.tanh(), self.log_prob(raw) - log_slope.sum(1)


class Mixed:
    """Discrete and then continuous actions, independent of each other, in one row of floats."""

    def __init__(self, discrete: Categorical, continuous: Gaussian) -> None:
        self.discrete, self.continuous = discrete, continuous

    def mode(self) -> Tensor:
        return torch.cat([self.discrete.mode().float(), self.continuous.mode()], 1)

    def sample(self, noise: Noise = _NEW_NOISE) -> Tensor:
        return torch.cat([self.discrete.sample(noise).float(), self.continuous.sample(noise)], 1)

    def barrier(self, floor: float, valid: Tensor | None = None) -> Tensor:
        return self.discrete.barrier(floor, valid)

    def log_prob(self, actions: Tensor) -> Tensor:
        count = self.discrete.log_probs.shape[1]
        chosen = self.discrete.log_prob(actions[:, :count].long())
        return chosen + self.continuous.log_prob(actions[:, count:])

    def entropy(self) -> Tensor:
        return self.discrete.entropy() + self.continuous.entropy()


Distribution = Categorical | Gaussian | Mixed
