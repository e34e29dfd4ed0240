"""A user's vector env gives the same episodes as single envs, whatever its conventions."""

import contextlib

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from sim_envs import Counter, Counters, stock_counters

import a3c

from support import collect, plan_for, worker_for

MODES = ["NEXT_STEP", "SAME_STEP", "DISABLED"]
VECTORS = [(env, {"mode": mode}) for env in (Counters, stock_counters) for mode in MODES]


@pytest.mark.parametrize(
    ("env", "keywords"),
    [*VECTORS, (stock_counters, {"mode": "NEXT_STEP", "kind": "AsyncVectorEnv"})],
)
def test_a_vector_envs_resets_enter_no_count_and_no_buffer(env, keywords):
    worker, _ = worker_for(env, env_kwargs=keywords, algo="dqn", n_step=1, num_steps=60)
    rollout, replay = collect(worker), worker.algorithm.replay
    worker._envs.close()
    assert rollout.envs == 3
    assert (not rollout.valid.all()) == (env is Counters and keywords["mode"] == "NEXT_STEP")
    games = worker.link.report.recent
    assert {(x.score, x.length, x.metrics["t"]) for x in games} == {(n, n, n) for n in (2, 3, 4)}
    assert worker.link.steps == (180 if rollout.valid.all() else 40 + 45 + 48)
    replay.add(rollout)
    batch = replay.sample(500)
    before, after = batch.observations["observation"], batch.next_observations["observation"]
    assert set(before[:, 0]) == {0, 1, 2, 3}
    assert (after == before + 1).all() and (batch.rewards == 1).all() and batch.discounts.all()


def test_a_step_spent_on_a_reset_has_no_error_to_learn_from():
    worker, _ = worker_for(Counters, env_kwargs={"mode": "NEXT_STEP"}, num_steps=12)
    worker.algorithm.network.value_statistics.mean += 7
    worker.weights.pull = lambda: None
    rollout = collect(worker)
    resets = ~rollout.valid
    assert rollout.terminated[resets].all() and rollout.ended[resets].all()
    assert (rollout.rewards[resets] == 7).all() and (rollout.values[:-1][resets] == 7).all()


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_a_vector_env_is_tested_and_scored(mode, train):
    result = train(Counters, env_kwargs={"mode": mode}, recurrent=True, eval_episodes=5)
    assert result.best_reward == pytest.approx(np.mean([2, 3, 4, 2, 3]))
    assert set(a3c.evaluate(result.best_model, 40).returns) == {2, 3, 4}


def test_gymnasiums_native_vector_env_learns(train):
    def native():
        return gymnasium.make_vec("CartPole-v1", 16)

    result = train(native, target_reward=100, max_steps="200k")
    assert result.stop_reason == "target_reward"


def play(env, steps=40, **settings):
    """The episodes of each sub-env. Every step that counts must go from t to t + 1."""
    with contextlib.closing(plan_for(env, **settings).envs([1])) as envs:
        episodes = [[] for _ in range(envs.size)]
        for _ in range(2):  # a test resets them all again
            envs.reset()
            for _ in range(steps):
                before = envs.observation["observation"].copy()
                masks = envs.observation.get("legal actions", np.ones((envs.size, 1)))
                step = envs.step(masks.argmax(1, keepdims=True))
                for i in np.flatnonzero(~step.idle):
                    after = step.final_observations.get(
                        i, {"observation": envs.observation["observation"][i]}
                    )
                    assert after["observation"] == before[i] + 1
                for i, episode in step.episodes.items():
                    assert (
                        step.final_observations[i]["observation"] == episode.length == episode.score
                    )
                    episodes[i].append(episode)
    return episodes


def lengths(env, **settings):
    return [{x.length for x in episodes} for episodes in play(env, **settings)]


class Unstated(Counters):
    def __init__(self, mode, final_key="final_obs"):
        super().__init__(mode)
        self.metadata, self.final_key = {}, final_key

    def step(self, actions):
        *result, info = super().step(actions)
        if self.mode is AutoresetMode.SAME_STEP:  # with a list of infos, as SuperSuit gives
            finals = zip(info["final_obs"], info["_final_obs"], strict=True)
            info = [{self.final_key: x} if ended else {} for x, ended in finals]
        return *result, info


@pytest.mark.parametrize("key", ["final_obs", "final_observation", "terminal_observation"])
def test_a_final_observation_shows_same_step_autoreset(key):
    episodes = play(lambda: Unstated("SAME_STEP", key))
    assert [{x.length for x in own} for own in episodes] == [{2}, {3}, {4}]
    assert len(episodes[0]) == 40 and not episodes[0][0].metrics


@pytest.mark.parametrize("mode", ["NEXT_STEP", "DISABLED"])
def test_any_other_unstated_mode_is_asked_for(mode):
    with pytest.raises(a3c.BadInput, match=r"autoreset_mode.*--autoreset-mode"):
        play(lambda: Unstated(mode))
    asked = mode.lower().replace("_", "-")
    assert lengths(lambda: Unstated(mode), autoreset_mode=asked) == [{2}, {3}, {4}]


@pytest.mark.parametrize("mode", MODES)
def test_infos_may_come_as_a_list(mode):
    episodes = play(lambda: DictInfoToList(stock_counters(mode)))
    assert [{x.metrics["t"] for x in own} for own in episodes] == [{2}, {3}, {4}]


def test_an_async_env_without_shared_memory_is_not_reset_twice():
    makers = [lambda length=n: Counter(length) for n in (2, 5)]
    assert lengths(lambda: AsyncVectorEnv(makers, shared_memory=False), steps=11) == [{2}, {5}]


class Opaque(VectorWrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed)


@pytest.mark.parametrize("own", [(20, 20), (3, 20), (6, 7, 10**6)])
@pytest.mark.parametrize("mode", ["NEXT_STEP", "SAME_STEP"])
@pytest.mark.parametrize("wrapper", [RecordEpisodeStatistics, Opaque])
def test_a_cut_episode_does_not_go_on_as_the_next(wrapper, mode, own):
    def env():
        makers = [lambda length=n: Counter(length) for n in own]
        return wrapper(SyncVectorEnv(makers, autoreset_mode=AutoresetMode[mode]))

    episodes = play(env, max_episode_length=6)
    assert [{x.length for x in of_one} for of_one in episodes] == [{min(n, 6)} for n in own]
    if wrapper is RecordEpisodeStatistics or own == (20, 20):  # no step is spent on waiting
        assert [len(of_one) for of_one in episodes] == [2 * (40 // min(n, 6)) for n in own]


def test_a_partial_reset_leaves_the_other_sub_envs_statistics():
    episodes = play(lambda: RecordEpisodeStatistics(stock_counters("NEXT_STEP")))
    assert [{x.metrics["episode/l"] for x in own} for own in episodes] == [{2}, {3}, {4}]


@pytest.mark.slow
def test_time_limits_in_subprocesses_are_read_and_lifted():
    def limited(steps):
        return lambda: AsyncVectorEnv([lambda: TimeLimit(Counter(10**6), steps)] * 2)

    assert lengths(limited(10), max_episode_length=20) == [{20}, {20}]
    assert plan_for(limited(30_000)).envs.episode_limit == 30_000


def test_an_empty_final_info_takes_no_metrics_from_the_next_reset():
    class Quiet(Counter):
        def reset(self, **options):
            return super().reset(**options)[0], {"start": 1}

        def step(self, action):
            return *super().step(action)[:4], {}

    (episodes,) = play(lambda: SyncVectorEnv([Quiet], autoreset_mode=AutoresetMode.SAME_STEP))
    assert [x.metrics for x in episodes] == [{}] * 16
