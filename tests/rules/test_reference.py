"""With --without all, an update equals the published algorithm, written here in plain torch."""

import pytest
import torch
from torch import nn

from support import collect, update, worker_for

GAMMA, LAMBDA, LR, ENTROPY_COEF, VALUE_COEF = 0.9, 0.8, 0.01, 0.02, 0.7


class Reference(nn.Module):
    def __init__(self, network, inputs, outputs):
        super().__init__()
        self.actor, self.critic = (
            nn.Sequential(
                nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n)
            )
            for n in (outputs, 1)
        )
        self.log_std = None if network.log_std is None else nn.Parameter(torch.zeros(outputs))
        for own, theirs in zip(self.parameters(), self.counterparts(network), strict=True):
            own.data.copy_(theirs)

    @staticmethod
    def counterparts(network):
        parts = network.encoder, network.actor, network.critic_encoder, network.critic
        layers = [x for part in parts for x in part.parameters()]
        return layers if network.log_std is None else [network.log_std, *layers]

    def forward(self, observations, actions):
        """Log-probabilities, entropies and values."""
        outputs, values = self.actor(observations), self.critic(observations)[..., 0]
        if self.log_std is None:
            policy = torch.distributions.Categorical(logits=outputs)
            return policy.log_prob(actions[..., 0]), policy.entropy(), values
        policy = torch.distributions.Normal(outputs, self.log_std.exp())
        return policy.log_prob(actions).sum(-1), policy.entropy().sum(-1), values


def reference_update(model, rollout, algo):
    observations = torch.tensor(rollout.observations["observation"])
    actions, rewards = torch.tensor(rollout.actions), torch.tensor(rollout.rewards)
    terminated, truncated = torch.tensor(rollout.terminated), torch.tensor(rollout.truncated)
    with torch.no_grad():
        old_log_probs, _, _ = model(observations[:-1], actions)
        values = model.critic(observations)[..., 0]
        final_values = model.critic(torch.tensor(rollout.finals["observation"]))[..., 0]
    advantages, later = torch.zeros_like(rewards), 0
    for t in reversed(range(len(rewards))):
        next_value = torch.where(truncated[t], final_values[t], values[t + 1]) * ~terminated[t]
        delta = rewards[t] + GAMMA * next_value - values[t]
        advantages[t] = later = delta + GAMMA * LAMBDA * later * ~(terminated[t] | truncated[t])
    data = observations[:-1], actions, old_log_probs, advantages, advantages + values[:-1]
    data = [x.flatten(0, 1) for x in data]

    optimizer = torch.optim.Adam(model.parameters(), LR, eps=1e-5)
    count = len(data[0])
    batches = [slice(None)]
    if algo == "ppo":
        batches = [rows for _ in range(4) for rows in torch.randperm(count).chunk(2)]
    for rows in batches:
        observations, actions, old_log_probs, advantages, targets = (x[rows] for x in data)
        log_probs, entropy, values = model(observations, actions)
        objective = log_probs * advantages
        if algo == "ppo":
            ratios = (log_probs - old_log_probs).exp()
            objective = torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
        value_loss = 0.5 * (values - targets).square().mean()
        optimizer.zero_grad()
        (-objective.mean() + VALUE_COEF * value_loss - ENTROPY_COEF * entropy.mean()).backward()
        if algo == "a3c":
            nn.utils.clip_grad_norm_(model.parameters(), 3)
        optimizer.step()


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
@pytest.mark.parametrize(("env", "sizes"), [("CartPole-v1", (4, 2)), ("Pendulum-v1", (3, 1))])
def test_one_update_equals_the_reference(algo, env, sizes):
    torch.manual_seed(0)
    settings = {"gamma": GAMMA, "gae_lambda": LAMBDA, "lr": LR, "momentum": 0.9}
    settings |= {"entropy_coef": ENTROPY_COEF, "value_coef": VALUE_COEF, "max_episode_length": 14}
    worker, _ = worker_for(env, algo=algo, without="all", **settings)
    network = worker.weights.shared_network
    nn.init.normal_(network.critic.weight, std=0.3)  # it starts at 0, which would hide the values
    model, rollout = Reference(network, *sizes), collect(worker)
    assert rollout.truncated.any() and rollout.terminated.any() == (env == "CartPole-v1")
    before = [x.clone() for x in model.parameters()]

    torch.manual_seed(1)  # for the minibatches
    update(worker, rollout)
    torch.manual_seed(1)
    reference_update(model, rollout, algo)

    results = zip(before, model.parameters(), model.counterparts(network), strict=True)
    for start, expected, found in results:
        assert (expected - start).abs().max() > LR / 10
        torch.testing.assert_close(found - start, expected - start, atol=LR / 500, rtol=0.01)
