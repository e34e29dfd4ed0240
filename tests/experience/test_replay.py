from pathlib import Path

import numpy as np
import pytest

from a3c import BadInput
from a3c.experience import replay_files
from a3c.experience.goals import GoalFunction
from a3c.experience.replay import column

from support import collect, update, worker_for

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


def filled(strategy, steps, capacity=1000, **kwargs):
    settings = {"algo": "dqn", "her": strategy, "her_ratio": 1, "gamma": 0.9, "envs_per_worker": 1}
    worker, _ = worker_for(
        "toy_envs:Line-v0", env_kwargs=kwargs, num_steps=steps, replay_size=capacity, **settings
    )
    worker.algorithm.replay.add(collect(worker))
    return worker, worker.algorithm.replay


def first_columns(observation):
    return {key: x[:, 0] for key, x in observation.items()}


def steps_and_goals(replay):
    batch = replay.sample(500)
    before, after = map(first_columns, (batch.observations, batch.next_observations))
    assert (before[DESIRED] == after[DESIRED]).all()
    assert (after[ACHIEVED] == before[ACHIEVED] + 1).all()
    return set(zip(before[ACHIEVED], before[DESIRED], strict=True))


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("final", {(0, 2), (1, 2)}),
        ("future", {(0, 1), (0, 2), (1, 2)}),
        ("episode", {(0, 1), (0, 2), (1, 1), (1, 2)}),
    ],
)
def test_goal_strategies(strategy, expected):
    assert steps_and_goals(filled(strategy, 2, length=2)[1]) == expected
    assert steps_and_goals(filled(strategy, 1, length=1)[1]) == {(0, 1)}


@pytest.mark.parametrize("ends", [True, False])
def test_a_reached_goal_is_terminal_only_where_the_env_says_so(ends):
    batch = filled("future", 4, length=4, ends_on_success=ends, cost=0.25)[1].sample(200)
    after = first_columns(batch.next_observations)
    reached = after[ACHIEVED] == after[DESIRED]
    assert 0 < reached.sum() < 200
    np.testing.assert_allclose(batch.discounts, np.where(reached & ends, 0, 0.9))
    # The cost comes from that step's info.
    np.testing.assert_allclose(batch.rewards, reached - 1 - 0.25 * after[ACHIEVED])


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
@pytest.mark.parametrize("workers", [1, 3])
def test_goals_stay_in_their_episode_through_saving_and_wrapping(strategy, workers):
    worker, replay = filled(strategy, 7 * 15 + 3, capacity=100, length=7)
    codec = worker.plan.task.observations
    replay.close_segments()
    replay_files.save_rows(replay.export(), replay_files.new_file(Path(), 0, 1))
    shares = [replay_files.load_share(Path(), codec, i, workers)[0] for i in range(workers)]
    assert sum(len(share["remaining"]) for share in shares) == 100
    for share in shares:
        worker, replay = filled(strategy, 5, capacity=100, length=7)
        replay.append(share)
        for _ in range(25):
            assert all(step // 100 == goal // 100 for step, goal in steps_and_goals(replay))
            replay.add(collect(worker))
        assert replay.written > 150


def test_a_function_for_one_goal_is_not_trusted_with_a_batch():
    function = GoalFunction(lambda achieved, desired, info: -abs(achieved[0] - desired[0]))
    square = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert function(square, 0 * square, np.array([{}, {}])).tolist() == [-1, -3]


def test_n_step_returns_stop_at_lost_lives_and_episode_ends():
    kwargs = {"length": 6, "ending": "truncated", "life_lost_at": 2}
    settings = {"algo": "dqn", "n_step": 3, "gamma": 0.5, "num_steps": 12, "episodic_life": True}
    worker, _ = worker_for("toy_envs:Scripted-v0", env_kwargs=kwargs, **settings)
    worker.algorithm.replay.add(collect(worker))
    batch = worker.algorithm.replay.sample(300)
    starts, ends = (
        batch.observations["observation"][:, 0],
        batch.next_observations["observation"][:, 0],
    )
    assert set(zip(starts, batch.rewards, batch.discounts, ends, strict=True)) == {
        (0, 1.5, 0, 3),
        (1, 1, 0, 4),
        (2, 1.75, 0.125, 5),
        (3, 1.75, 0.125, 6),
        (4, 1.5, 0.25, 6),
        (5, 1, 0.5, 6),
    }


@pytest.mark.slow
def test_frames_are_stored_once_and_stacked_again_exactly():
    settings = {"n_step": 1, "num_steps": 300, "envs_per_worker": 1, "max_episode_length": 290}
    worker, _ = worker_for("ALE/Pong-v5", backend="ale", algo="dqn", replay_size=250, **settings)
    replay, rollout = worker.algorithm.replay, collect(worker)
    replay.add(rollout)
    frames = replay.rows[column("observation")]
    assert (frames.shape, frames.dtype) == ((250, 40, 40, 1), "uint8")
    stacks = [x.tobytes() for x in rollout.observations["observation"][:, 0]]
    following = [*stacks[1:290], rollout.finals["observation"][289, 0].tobytes()]
    real = set(zip(stacks, rollout.actions[:, 0, 0], following, strict=False))
    batch = replay.sample(1000)
    triples = (
        batch.observations["observation"],
        batch.actions[:, 0],
        batch.next_observations["observation"],
    )
    assert all((x.tobytes(), a, y.tobytes()) in real for x, a, y in zip(*triples, strict=True))


def test_the_learner_waits_for_the_first_episode_then_trains():
    settings = {"algo": "dqn", "her": True, "warmup_steps": 4, "updates_per_step": 0.5}
    worker, model = worker_for(
        "toy_envs:Line-v0", env_kwargs={"length": 30}, envs_per_worker=1, num_steps=10, **settings
    )
    versions = []
    for _ in range(4):
        update(worker, collect(worker))
        versions.append(model.version)
    assert versions == [0, 0, 5, 10]


def test_replay_memory_is_stated_and_refused_if_too_large(train, capsys):
    train(algo="dqn", replay_size="1M")
    assert "Replay memory: 37 MB" in capsys.readouterr().out
    with pytest.raises(BadInput, match=r"lower .replay_size"):
        train(algo="dqn", replay_size="1e12")


def test_steps_after_which_nothing_moves_are_replayed_less():
    _, replay = filled("future", 100, length=5)
    achieved = replay.rows[column(ACHIEVED)][:, 0]
    idle = np.flatnonzero(achieved >= 1000)
    achieved[idle] = 5000
    replay.rows[column(DESIRED)][:, 0] = achieved + 10
    for weight, share in ((1, 1 / 2), (0.1, 1 / 11)):
        replay._static_weight = weight
        assert np.isin(replay.draw(4000), idle).mean() == pytest.approx(share, abs=0.03)
