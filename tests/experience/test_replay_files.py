"""The replay buffer survives the end of a run, a kill, a restart and --load."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from settings_envs import Paid

import a3c
from a3c.experience import replay_files
from a3c.experience.replay import column
from a3c.models.checkpoint import load_checkpoint

from support import ROOT, collect, rows, saved, started, wait_until, worker_for

# It only collects steps.
IDLE = {"algo": "dqn", "updates_per_step": 1e-6, "hidden_size": 8}


def steps_saved(run):
    return replay_files.saved_steps(run.last_model.parent)


@pytest.mark.slow
def test_resuming_keeps_the_buffer_with_another_number_of_workers(train, capsys):
    first = train("BitFlip-v0", algo="dqn", her=True, warmup_steps=600, workers=2, max_steps=1000)
    before = saved(first.last_model)["optimizer"]["steps"]["q"]
    second = train("BitFlip-v0", resume=True, workers=0, max_steps="+64")
    assert f"Restoring {first.steps:,} steps" in capsys.readouterr().out
    updates = saved(second.last_model)["optimizer"]["steps"]["q"]
    assert rows(second.log_dir, "train")[-1]["updates"] == updates > before
    assert steps_saved(second) == second.steps


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 3])
def test_the_chunks_hold_the_newest_rows_and_little_more(workers):
    worker, _ = worker_for(Paid, replay_size=640, run_name="a", checkpoint_interval=1e-9, **IDLE)
    replay, folder = worker.algorithm.replay, worker.plan.model_folder
    for _ in range(60):
        replay.add(collect(worker))
        worker.replay_saver._due = 0
        assert worker.replay_saver.save()
    codec = worker.plan.task.observations
    shares = [x for k in range(workers) for x in replay_files.load_share(folder, codec, k, workers)]
    times = np.concatenate([x[column("observation")][:, 0] for x in shares])
    assert replay.written > 2000 and 640 <= len(times) < 640 * 1.25
    assert (times.reshape(-1, 6) == np.arange(6)).all()  # whole episodes, each with its end
    assert len(replay_files.replay_files(folder)) <= 17


@pytest.mark.slow
def test_a_killed_run_resumes_with_its_buffer(train, capsys):
    flags = "--env settings_envs:Paid --algo dqn -w 0 --run-name a --checkpoint-interval 0.1"
    with started(sys.executable, ROOT / "main.py", *flags.split(), "--warmup-steps", "1e6") as run:
        wait_until(lambda: replay_files.replay_files(Path("trained_models/a")))
        run.kill()
        run.wait()
    kept = replay_files.saved_steps(Path("trained_models/a"))
    train(None, resume="a", max_steps="+16")
    assert kept and f"Restoring {kept:,} steps" in capsys.readouterr().out


def test_a_restarted_learner_gets_its_buffer_back(train):
    train(Paid, run_name="a", **IDLE)
    worker, _ = worker_for(Paid, run_name="a", **IDLE)
    assert (worker.algorithm.replay.rows["remaining"] > 0).sum() == 256


@pytest.mark.slow
def test_load_brings_the_buffer_of_the_same_task_only(train):
    first = train(Paid, **IDLE)
    assert steps_saved(train(Paid, load=first.best_model, **IDLE)) == 512
    assert steps_saved(train(Paid, load=first.best_model, env_kwargs={"wage": 2}, **IDLE)) == 256
    assert steps_saved(first) == 256


def test_resuming_with_other_rewards_sets_the_buffer_aside(train, capsys):
    train(Paid, **IDLE)
    run = train(Paid, resume=True, env_kwargs={"wage": 2}, max_steps="+64")
    assert "saved steps had another --env-kwargs" in capsys.readouterr().out
    assert steps_saved(run) == 64
    assert replay_files.saved_steps(run.last_model.with_name("old-replay-1")) == 256


def test_a_nearly_full_disk_is_reported_and_keeps_the_earlier_buffer(train, monkeypatch, capsys):
    train(Paid, **IDLE)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e7))
    run = train(Paid, resume=True, max_steps="+64")
    assert "replay buffer" in capsys.readouterr().err
    assert (steps_saved(run), saved(run.last_model)["steps"]) == (256, 320)


def test_saving_can_be_turned_off(train):
    assert steps_saved(train(Paid, save_replay=False, **IDLE)) == 0


def test_an_earlier_release_resumes_with_all_its_rows():
    shutil.copytree(ROOT / "tests/fixtures/replay", ".", dirs_exist_ok=True)
    folder = Path("trained_models/bits")
    files = [dict(np.load(path)) for path in replay_files.replay_files(folder)]
    codec = load_checkpoint(folder / "last.pt").task.observations
    for old, new in zip(files, replay_files.load_share(folder, codec, 0, 1), strict=True):
        keys = "achieved_goal", "desired_goal", "observation"
        new["vector"] = np.hstack([new.pop(column(key)) for key in keys])
        assert old.keys() == new.keys() and len(new["infos"]) == len(old["actions"]) > 200
        for name in old.keys() - {"infos"}:
            np.testing.assert_array_equal(new[name], old[name])
    run = a3c.train(resume="bits", workers=0, max_steps="+64")
    assert steps_saved(run) == run.steps
