"""One contract for every back end."""

import dataclasses
import sys

import gymnasium
import numpy as np
import pytest

from a3c.envs.backends import envpool
from a3c.envs.factory import draw_seeds
from a3c.envs.lookup import find_env

from support import collect, finished, plan_for, worker_for

ATARI = ["ale", "gymnasium", "envpool"]
EVERY_BACKEND = [("CartPole-v1", "gymnasium"), ("CartPole-v1", "envpool")] + [
    ("ALE/SpaceInvaders-v5", backend) for backend in ATARI
]


def batch_of(env, backend, seeds=(1, 2), **settings):
    envs = plan_for(env, backend=backend, **settings).envs(seeds)
    envs.reset()
    return envs


def act(envs, action=0, index=None):
    return envs.step(np.full((envs.size if index is None else len(index), 1), action), index)


def flat(observation):
    return np.concatenate([x.ravel() for x in observation.values()])


@pytest.mark.slow
@pytest.mark.parametrize(("env", "backend"), EVERY_BACKEND)
def test_three_step_episodes_hold_no_reset_step(env, backend):
    settings = {"max_episode_length": 3, "num_steps": 9, "envs_per_worker": 2}
    worker, _ = worker_for(env, backend=backend, **settings)
    rollout = collect(worker)
    assert rollout.ended[:, 0].tolist() == rollout.truncated[:, 1].tolist() == [0, 0, 1] * 3
    assert worker.link.steps == 18
    assert [game.length for game in worker.link.report.recent] == [3] * 6
    if env == "CartPole-v1":
        assert (rollout.rewards == 1).all()  # a reset step would pay 0
        assert np.abs(rollout.observations["observation"][::3]).max() <= 0.05
        assert np.abs(rollout.finals["observation"][2, 0]).max() > 0.05
    else:
        starts = rollout.observations["observation"][::3]
        assert (starts == starts[..., :1]).all()  # no frame of the episode before


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_the_envs_own_endings(backend):
    envs = batch_of("CartPole-v1", backend, [1])
    for _ in range(2):
        steps = [act(envs)]
        while not steps[-1].episodes:
            steps.append(act(envs))
        assert steps[-1].terminated[0] and not steps[-1].truncated[0]
        assert steps[-1].episodes[0][:4] == (len(steps), len(steps), None, False)
        assert (
            abs(steps[-1].final_observations[0]["observation"][2])
            > 0.2
            > abs(envs.observation["observation"][0, 2])
        )
    envs = batch_of("Pendulum-v1", backend, [1])
    steps = [act(envs) for _ in range(400)]
    assert [t for t, step in enumerate(steps) if step.truncated[0]] == [199, 399]
    assert not any(step.terminated[0] for step in steps)


@pytest.mark.parametrize("backend", ATARI)
@pytest.mark.slow
def test_a_game_spans_its_lives_and_keeps_its_raw_score(backend):
    envs = batch_of("SpaceInvadersNoFrameskip-v4", backend, [1], clip_rewards=True)
    steps = [act(envs, 1)]
    while not steps[-1].episodes:
        steps.append(act(envs, 1))
    assert sum(step.life_lost[0] for step in steps[:-1]) >= 2
    assert steps[-1].terminated[0]
    assert steps[-1].episodes[0].score == sum(step.rewards[0] for step in steps)
    assert max(step.rewards[0] for step in steps) >= 5
    assert not act(envs).life_lost[0]


@pytest.mark.parametrize(("env", "backend"), EVERY_BACKEND)
@pytest.mark.slow
def test_seeds_give_eight_different_streams_that_repeat(env, backend):
    plan = plan_for(env, backend=backend)

    def streams(seeds):
        envs = plan.envs(seeds)
        envs.reset()
        seen = []
        for t in range(60):
            act(envs, t % envs.action_codec.sizes[0])
            seen.append(next(iter(envs.observation.values())).reshape(len(seeds), -1).copy())
        return [row.tobytes() for row in np.concatenate(seen, 1)]

    seeds = []
    for seed in (1, 2):
        run = dataclasses.replace(plan, settings=plan.settings.replace(seed=seed))
        seeds += [x for worker in (0, 1) for x in draw_seeds(2, run.seed(worker))]
    first = streams(seeds)
    assert len(set(first)) == 8
    assert streams(seeds[3:4]) == first[3:4]


@pytest.mark.slow
@pytest.mark.parametrize(("env", "backend"), EVERY_BACKEND)
def test_stepping_some_envs_leaves_the_others(env, backend):
    some, alone = batch_of(env, backend, [1, 2]), batch_of(env, backend, [2])
    untouched = {name: x[0].copy() for name, x in some.observation.items()}
    for _ in range(5):
        act(some, 1, np.array([1]))
        act(alone, 1)
    assert (flat({k: x[0] for k, x in some.observation.items()}) == flat(untouched)).all()
    assert (flat({k: x[1] for k, x in some.observation.items()}) == flat(alone.observation)).all()


@pytest.mark.parametrize(
    "settings", [{}, {"model": "rl-a3c"}, {"env_kwargs": {"frameskip": [3, 5]}}]
)
@pytest.mark.slow
def test_atari_back_ends_see_the_same_frames(settings):
    batches = [batch_of("BreakoutNoFrameskip-v4", x, [1], noop_max=1, **settings) for x in ATARI]
    for t in range(80):
        rewards = {act(envs, t // 3 % 4).rewards[0] for envs in batches}
        assert len(rewards) == 1
        for envs in batches[1:]:
            np.testing.assert_array_equal(
                envs.observation["observation"], batches[0].observation["observation"]
            )


@pytest.mark.slow
def test_envpool_has_every_env_that_auto_gives_it():
    ids = envpool.SAME_AS_GYMNASIUM
    assert len(ids) == 20
    for env_id in ids:
        pool, env = envpool.make_pool(env_id, [1]), gymnasium.make(env_id)
        assert pool.observation_space.shape == env.observation_space.shape, env_id
        assert pool.config["max_episode_steps"] == env.spec.max_episode_steps, env_id
        assert envpool.EnvPoolBackend().suits(find_env(env_id, {})), env_id
        if isinstance(env.action_space, gymnasium.spaces.Box):
            np.testing.assert_allclose(
                pool.action_space.high, env.action_space.high, 1e-6, 0, env_id
            )
        else:
            assert pool.action_space.n == env.action_space.n, env_id


@pytest.mark.slow
def test_a_model_from_envpool_plays_on_gymnasium(train):
    import a3c

    settings = {"envs_per_worker": 16, "target_reward": 200, "eval_episodes": 16}
    result = train(backend="envpool", max_steps="300k", **settings)
    assert result.stop_reason == "target_reward"
    for backend in ("gymnasium", "envpool"):
        assert a3c.evaluate(result.best_model, 8, backend=backend).mean > 100


@pytest.mark.parametrize("backend", ["gymnasium", pytest.param("envpool", marks=pytest.mark.slow)])
def test_a_batch_that_is_seeded_again_starts_the_same_episodes(backend):
    envs, starts = plan_for("CartPole-v1", backend=backend).envs([1, 2, 3]), []
    for seeds in ([7, 8], [9, 8], [7, 8]):
        envs.seed(seeds)
        envs.reset()
        observations = next(iter(envs.observation.values()))
        assert len(np.unique(observations, axis=0)) == 3
        starts.append(observations[:2].tolist())
    assert starts[0] == starts[2] != starts[1] and starts[0][1] == starts[1][1]


@pytest.mark.slow
def test_envpool_is_loaded_in_part_and_is_whole_for_whoever_imports_it_next():
    code = (
        "import sys; from a3c.envs.backends.envpool import make_pool;"
        "make_pool('CartPole-v1', [1]); assert 'envpool.toy_text' not in sys.modules;"
        "import envpool; envpool.make_gymnasium('FrozenLake-v1'); make_pool('Hopper-v5', [1])"
    )
    result = finished(sys.executable, "-c", code)
    assert result.returncode == 0, result.stderr
