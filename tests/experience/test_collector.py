import numpy as np
import pytest
import torch

from a3c.envs.batch import Episode
from a3c.experience.episodes import Scores

from support import collect, update, worker_for


@pytest.mark.parametrize(("ending", "target"), [("truncated", 10), ("terminated", 1), ("both", 1)])
@pytest.mark.parametrize("algo", ["a3c", "impala", "dqn"])
def test_only_termination_zeroes_the_bootstrap(algo, ending, target):
    """Reward 1, gamma 0.9, and a final state worth 10."""
    kwargs = {"length": 1, "ending": ending}
    worker, _ = worker_for("toy_envs:Scripted-v0", env_kwargs=kwargs, algo=algo, gamma=0.9)
    algorithm = worker.algorithm
    if algo == "dqn":
        algorithm.replay.add(collect(worker))
        batch = algorithm.replay.sample(20)
        targets = (
            batch.rewards + batch.discounts * 10 * batch.next_observations["observation"][:, 0]
        )
    else:
        algorithm.value = lambda observation, state: 10 * observation["observation"][:, 0]
        rollout = collect(worker)
        values = torch.full(rollout.values.shape, 3.0)  # so that advantages are not targets
        targets = algorithm.estimate(rollout, values, torch.zeros(rollout.rewards.size))[0]
    np.testing.assert_allclose(targets, target, rtol=1e-6)


def test_lives_and_clipping_change_what_is_learned_but_not_what_is_logged(train):
    from support import rows

    settings = {
        "env_kwargs": {"length": 99, "reward": 5, "life_lost_at": 4},
        "max_episode_length": 10,
        "clip_rewards": True,
        "episodic_life": True,
        "num_steps": 20,
    }
    rollout = collect(worker_for("toy_envs:Scripted-v0", **settings)[0])
    assert (rollout.rewards == 1).all()
    assert rollout.terminated[:, 0].nonzero()[0].tolist() == [3, 13]
    assert rollout.ended[:, 0].nonzero()[0].tolist() == [9, 19]

    logs = train("toy_envs:Scripted-v0", **settings).log_dir
    assert {(x["reward_mean"], x["length_mean"]) for x in rows(logs, "test")} == {(50, 10)}
    assert {(x["train_reward"], x["train_length"]) for x in rows(logs, "train")[-1:]} == {(50, 10)}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"recurrent": True}),
        ("Pendulum-v1", {"recurrent": True}),
        ("PongNoFrameskip-v4", {"model": "rl-a3c", "backend": "ale", "hidden_size": 16}),
    ],
)
def test_replaying_a_rollout_gives_its_log_probabilities(env, settings):
    sizes = {"num_steps": 7, "envs_per_worker": 3, "max_episode_length": 5, "minibatches": 2}
    worker, model = worker_for(env, algo="ppo", **sizes, **settings)
    model.layout.view(model.weights, "actor.weight").mul_(300)
    collect(worker)
    rollout = collect(worker)
    assert rollout.state.any() and rollout.ended.any()
    algorithm = worker.algorithm
    batch = algorithm.prepare(rollout)
    for rows in algorithm._minibatches(batch):
        replayed = algorithm.evaluate(batch.take(rows)).log_probs.detach()
        np.testing.assert_allclose(replayed, rollout.extras["log_probs"].ravel()[rows], atol=1e-4)


def test_the_recurrent_state_is_cleared_when_an_episode_starts():
    worker, _ = worker_for("CartPole-v1", recurrent=True, num_steps=5, max_episode_length=5)
    collect(worker)
    assert not collect(worker).state.any()


def test_an_atari_game_cut_short_never_looks_better_for_it():
    games = [
        Episode(-21, 800, None, False),
        Episode(-2, 900, None, True),
        Episode(5, 900, None, True),
    ]
    scores = Scores.of(games, atari=True)
    assert (scores.returns, scores.cut_short) == ([-21, -21, 5], 2)
    assert Scores.of(games, atari=False).returns == [-21, -2, 5]


def test_the_confidence_interval_is_students():
    low, high = Scores([1, 2, 3, 4, 5, 6, 7, 8, 9, 10], [1] * 10).confidence_interval
    assert (low, high) == pytest.approx((3.334, 7.666), abs=0.002)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_values_filled_in_afterwards_are_those_of_each_step(env):
    worker, _ = worker_for(env, algo="ppo")
    for _ in range(3):
        update(worker, collect(worker))
    rollout, network = collect(worker), worker.algorithm.network
    with torch.no_grad():
        values = [
            network.value({"observation": torch.from_numpy(x)}, network.initial_state(len(x)))
            for x in rollout.observations["observation"]
        ]
    assert rollout.values.std() > 0
    np.testing.assert_allclose(rollout.values, torch.stack(values), rtol=1e-4, atol=1e-4)
