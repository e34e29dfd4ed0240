import math

import pytest
import torch

from a3c import returns


def random_case(seed):
    random = torch.Generator().manual_seed(seed)
    steps, envs = 1 + seed % 7, 3

    def draw(rows=steps):
        return torch.randn(rows, envs, generator=random, dtype=torch.float64)

    arrays = {
        "rewards": draw(),
        "discounts": 0.9 * (draw() < 1).double(),
        "values": draw(steps + 1),
    }
    return draw(), arrays, {"truncated": draw() > 0.8, "final_values": draw()}


def naive_errors(log_rhos, arrays, cuts, lam, rho_bar, c_bar):
    """The explicit sum of the IMPALA paper, stopping where an episode was cut."""
    rewards, discounts, values = arrays.values()
    errors = torch.zeros_like(rewards)
    for b in range(rewards.shape[1]):
        for start in range(len(rewards)):
            weight = 1.0
            for t in range(start, len(rewards)):
                cut, rho = cuts["truncated"][t, b], math.exp(log_rhos[t, b])
                following = cuts["final_values"][t, b] if cut else values[t + 1, b]
                delta = rewards[t, b] + discounts[t, b] * following - values[t, b]
                errors[start, b] += weight * min(rho, rho_bar) * delta
                if cut:
                    break
                weight *= float(discounts[t, b]) * lam * min(rho, c_bar)
    return errors


@pytest.mark.parametrize("seed", range(14))
def test_gae_matches_its_definition(seed):
    log_rhos, arrays, cuts = random_case(seed)
    expected = naive_errors(0 * log_rhos, arrays, cuts, 0.7, 1, 1)
    torch.testing.assert_close(returns.gae(**arrays, lam=0.7, **cuts), expected)


@pytest.mark.parametrize("seed", range(14))
def test_vtrace_matches_its_definition(seed):
    log_rhos, arrays, cuts = random_case(seed)
    rewards, discounts, values = arrays.values()
    targets, advantages = returns.vtrace(log_rhos, *arrays.values(), 1.0, 1.5, 0.8, **cuts)
    expected = values[:-1] + naive_errors(log_rhos, arrays, cuts, 1.0, 1.5, 0.8)
    torch.testing.assert_close(targets, expected)
    following = torch.cat([expected[1:], values[-1:]])
    following = torch.where(cuts["truncated"], cuts["final_values"], following)
    gains = rewards + discounts * following - values[:-1]
    torch.testing.assert_close(advantages, log_rhos.exp().clamp(max=1.5) * gains)


@pytest.mark.parametrize("seed", range(7))
def test_vtrace_with_ratios_of_one_is_gae(seed):
    log_rhos, arrays, cuts = random_case(seed)
    before = {name: x.clone() for name, x in arrays.items()}
    targets, advantages = returns.vtrace(0 * log_rhos, **arrays, lam=0.8, **cuts)
    expected = returns.gae(**arrays, lam=0.8, **cuts)
    torch.testing.assert_close(advantages, expected)
    torch.testing.assert_close(targets, expected + arrays["values"][:-1])
    torch.testing.assert_close(arrays, before)


def test_values_without_a_bootstrap_row_are_refused():
    with pytest.raises(ValueError, match=r"T \+ 1"):
        returns.gae(torch.ones(3, 2), torch.ones(3, 2), torch.ones(3, 2))
