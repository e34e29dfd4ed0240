"""Whole runs that go as planned."""

import json
import sys
from pathlib import Path

import gymnasium
import pytest

import a3c
from a3c.config.settings import Settings

import toy_envs
from support import ROOT, environment, finished, rows, same_weights, saved, summary


@pytest.mark.slow
def test_the_files_of_a_run_from_the_command_line():
    """Also: the user's own module with a keyword, one thread each, and no thread variables."""
    Path("mine.py").write_text(
        "import gymnasium, toy_envs\ngymnasium.register('Mine-v0', toy_envs.Threads)\n"
    )
    flags = ["--env", "mine:Mine-v0", "--env-kwargs", '{"length": 7}', "--recurrent", "-w", 2]
    run = finished(sys.executable, ROOT / "main.py", *flags, "--max-steps", "2k", "--run-name", "a")
    assert (run.returncode, run.stderr) == (0, "")
    assert "Time went to: env" in run.stdout and "--resume a --max-steps 4" in run.stdout
    logs = Path("logs/a")
    assert (rows(logs, "train")[-1]["train_reward"], summary(logs)["best_reward"]) == (7, 7)
    assert len((logs / "test.log").read_text().splitlines()) == len(rows(logs, "test"))
    assert json.loads((logs / "config.json").read_text())["env_kwargs"] == {"length": 7}
    for picture in ("rewards.png", "diagnostics.png"):
        assert (logs / picture).read_bytes().startswith(b"\x89PNG")

    again = finished(sys.executable, "-m", "a3c", "train", "--resume", "--max-steps", "4k")
    assert again.returncode == 0
    assert rows(logs, "train")[-1]["train_reward"] == 7 and summary(logs)["steps"] >= 4000

    scoring = [ROOT / "test_runner.py", "--env", "Mine-v0", "-ne", 4, "--workers", 2, "--json"]
    scored = finished(sys.executable, *scoring, env=environment(OMP_NUM_THREADS="4"))
    assert json.loads(scored.stdout)["returns"] == [7] * 4
    assert "Importing the module 'mine'" in scored.stderr


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_may_define_its_own_parts():
    Path("script.py").write_text(
        "import a3c, gymnasium, torch, toy_envs\n"
        "class Mine(toy_envs.Scripted): pass\n"
        "class Encoder(torch.nn.Linear):\n"
        "    def __init__(self, shape): super().__init__(shape[0], 5)\n"
        "gymnasium.register('Mine-v0', '__main__:Mine')\n"
        "for env in ('Mine-v0', lambda: gymnasium.make('Mine-v0', length=4)):\n"
        "    result = a3c.train(env=env, encoder=Encoder, workers=1, max_steps=500, quiet=True)\n"
        "    print(a3c.evaluate(result.best_model, num_episodes=4, workers=2).mean)\n"
    )
    run = finished(sys.executable, "script.py")
    assert (run.stdout.split(), run.stderr) == (["3.0", "4.0"], "")


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["toy_envs:TinyEncoder", toy_envs.TinyEncoder((4,))])
@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_own_encoders_train_load_and_resume(algo, encoder, train):
    train(algo=algo, encoder=encoder, warmup_steps=10)
    result = train(resume=True, max_steps=512)
    assert any(x.shape == (7, 4) for x in saved(result.last_model)["weights"].values())
    assert a3c.load(result.best_model).act([0, 0, 0, 0])[0] in (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo", "dqn"])
def test_one_process_repeats_exactly_and_equals_one_hogwild_worker(algo, train):
    first, second, hogwild, other = (
        train(algo=algo, max_steps=2000, workers=workers, seed=seed)
        for workers, seed in ((0, 5), (0, 5), (1, 5), (0, 6))
    )
    assert same_weights(first.last_model, second.last_model)
    assert same_weights(first.last_model, hogwild.last_model)
    assert not same_weights(first.last_model, other.last_model)
    tests = [
        [(x["steps"], x["reward_mean"]) for x in rows(y.log_dir, "test")] for y in (first, second)
    ]
    assert tests[0] == tests[1] and len(tests[0]) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"workers": 0}, {"workers": 2}, {"workers": 2, "algo": "impala"}]
)
def test_limits_end_the_run_at_most_a_rollout_a_worker_late(settings, train):
    settings = settings | {"num_steps": 6}
    late = 2 * 4 * 6
    result = train("toy_envs:Scripted-v0", max_steps=1000, **settings)
    assert result.stop_reason == "max_steps" and 1000 <= result.steps < 1000 + late
    assert result.episodes == result.steps / 3
    assert (
        rows(result.log_dir, "test")[-1]["steps"]
        == saved(result.last_model)["steps"]
        == result.steps
    )

    result = train("toy_envs:Scripted-v0", max_episodes=100, **settings)
    assert result.stop_reason == "max_episodes" and 100 <= result.episodes < 100 + late / 3
    assert train("toy_envs:Scripted-v0", max_time=0.3, **settings).stop_reason == "max_time"
    result = train("toy_envs:Scripted-v0", target_reward=3, max_time=60, **settings)
    assert (result.stop_reason, result.best_reward) == ("target_reward", 3)


def test_no_nan_is_logged_when_no_episode_ends(train):
    result = train("toy_envs:Scripted-v0", env_kwargs={"length": 500}, max_steps=64)
    assert rows(result.log_dir, "train")[-1]["episodes"] == 0
    for name in ("test.log", "events.log", "summary.json"):
        assert "nan" not in (result.log_dir / name).read_text().lower()


@pytest.mark.slow
def test_a_slow_tester_scores_and_saves_one_snapshot(train):
    def env():
        """Slow in the tester. Its score depends on the policy alone."""
        import multiprocessing
        import time

        class Fixed(gymnasium.Wrapper):
            def reset(self, **options):
                return self.env.reset(seed=0)

            def step(self, action):
                if multiprocessing.current_process().name == "tester":
                    time.sleep(0.002)
                return self.env.step(action)

        return Fixed(gymnasium.make("Pendulum-v1"))

    result = train(
        env, workers=1, eval_episodes=1, eval_interval=0.01, target_reward=-1e9, max_time=60
    )
    best = saved(result.best_model)
    assert result.steps > best["steps"] == rows(result.log_dir, "test")[-1]["steps"]
    assert not same_weights(result.best_model, result.last_model)
    assert a3c.evaluate(result.best_model, 1).mean == pytest.approx(best["score"]["reward_mean"])


def test_evaluation_every_so_many_episodes(train):
    result = train("toy_envs:Scripted-v0", num_steps=3, eval_every_episodes=20, max_episodes=100)
    assert [row["episodes"] for row in rows(result.log_dir, "test")] == [20, 40, 60, 80, 100]


@pytest.mark.slow
def test_only_a_full_evaluation_meets_a_target(train):
    settings = {"eval_episodes": 5, "routine_episodes": 1, "max_steps": "20k", "workers": 1}
    result = train("toy_envs:ShortOrLong-v0", target_reward=100, **settings)
    tests = rows(result.log_dir, "test")
    assert tests[-1]["test_episodes"] >= 5
    assert result.stop_reason == "max_steps" or tests[-1]["reward_mean"] == 100


@pytest.mark.slow
def test_impala_logs_its_lag_and_is_held_back_by_the_queue(train):
    result = train(
        algo="impala", workers=2, max_steps="6k", num_steps=8, actor_sync=5, recurrent=True
    )
    logged = [row for row in rows(result.log_dir, "train") if "policy_lag" in row]
    assert 1 < logged[-1]["policy_lag"] < 30 and 0.5 < logged[-1]["importance_ratio"] < 2
    # Only the first rollout and those still in the four slots gave no update.
    assert 0 < result.steps / 32 - saved(result.last_model)["optimizer"]["steps"]["all"] <= 5


def test_workers_take_rollout_lengths_from_the_list():
    settings = Settings(distributed_step_size=(4, 8))
    assert [settings.rollouts.length(worker) for worker in range(3)] == [4, 8, 4]


@pytest.mark.slow
def test_parallel_evaluation_is_unbiased_and_the_same_for_any_workers(train):
    model = train("toy_envs:ShortOrLong-v0").best_model
    results = [a3c.evaluate(model, 60, workers=workers, seed=3) for workers in (0, 3)]
    assert results[0] == results[1]
    assert 35 < results[0].mean < 66
    model = train("Pendulum-v1").best_model
    results = [a3c.evaluate(model, 7, workers=n, greedy=False) for n in (1, 2)]
    assert results[0] == results[1] != a3c.evaluate(model, 7, seed=2, greedy=False)


@pytest.mark.slow
def test_tensorboard_gets_the_same_rows(train):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    result = train(tensorboard_logger=True)
    board = EventAccumulator(str(result.log_dir / "tensorboard")).Reload()
    logged = [row["reward_mean"] for row in rows(result.log_dir, "test")]
    assert [event.value for event in board.Scalars("test/reward_mean")] == logged
    assert board.Scalars("train/entropy")


@pytest.mark.slow
def test_an_env_with_global_randomness_gets_a_stream_in_each_process(train):
    first, second = (train("toy_envs:Careless-v0") for _ in range(2))
    assert same_weights(first.last_model, second.last_model)
    results = [a3c.evaluate(first.best_model, 4, workers=n).returns for n in (0, 2)]
    assert results[0] == results[1] and len(set(results[0])) == 4


@pytest.mark.slow
def test_building_envs_may_outlast_the_timeout(train):
    kwargs = {"build_seconds": 0.6}
    result = train("toy_envs:Careless-v0", env_kwargs=kwargs, workers=1, timeout=2, eval_episodes=1)
    assert summary(result.log_dir)["restarts"] == 0
