import csv
import functools
from pathlib import Path

import pytest

import a3c
from a3c.envs.batch import Episode
from a3c.experience.report import UNTHINNED_EPISODES, Report
from a3c.reporting import plots
from a3c.reporting.runs import Run
from a3c.runtime.monitoring.saver import Saver

from support import rows, same_weights, saved
from toy_envs import Scripted


def episodes(folder):
    with open(folder / "episodes.csv") as file:
        return list(csv.DictReader(file))


def steps_of_tests(folder):
    return [row["steps"] for row in rows(folder, "test")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "launch", [{"workers": 0}, {"workers": 2}, {"workers": 1, "algo": "impala", "num_steps": 8}]
)
def test_every_topology_tests_and_keeps_the_same_steps(train, launch):
    result = train(max_steps=1000, eval_every_steps=50, keep_every_steps=300, **launch)
    assert steps_of_tests(result.log_dir) == [*range(50, 1001, 50), result.steps]
    kept = {path.name: saved(path)["steps"] for path in result.best_model.parent.glob("step-*")}
    assert kept == {"step-300.pt": 300, "step-600.pt": 600, "step-900.pt": 900}
    assert len(episodes(result.log_dir)) == result.episodes


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_the_weights_of_a_step_have_learned_from_no_later_one(train, workers):
    """Rollouts are 32 steps long."""
    train = functools.partial(train, num_steps=8, decay_steps=None)  # which follows the limit
    long = train(max_steps=320, keep_every_steps=80, workers=workers).best_model.parent
    for mark, learned in ((80, 64), (160, 160), (320, 320)):
        short = train(max_steps=learned, workers=workers)
        assert same_weights(long / f"step-{mark}.pt", short.last_model)
    assert not same_weights(long / "step-80.pt", long / "step-160.pt")


@pytest.mark.slow
def test_the_grid_scores_the_weights_of_its_step_and_leaves_training_alone(train):
    plain = train(max_steps=640)
    gridded = train(max_steps=640, eval_every_steps=64, keep_every_steps=64)
    assert same_weights(plain.last_model, gridded.last_model)
    assert steps_of_tests(gridded.log_dir) == list(range(64, 641, 64))
    best = gridded.best_model
    assert same_weights(best, best.with_name(f"step-{saved(best)['steps']}.pt"))
    assert a3c.evaluate(best.with_name("step-64.pt"), 2).mean > 0


@pytest.mark.slow
def test_a_resumed_run_goes_on_along_the_grid(train):
    first = train(max_steps=256, eval_every_steps=100)
    a3c.train(resume=first.run_name, max_steps=512)
    assert steps_of_tests(first.log_dir) == [100, 200, 256, 300, 400, 500, 512]


def test_each_episode_has_one_line_even_if_a_kill_set_the_run_back(train):
    first = train(lambda: Scripted(length=4, reward=0.5), max_steps=32, num_steps=8)
    with open(first.log_dir / "episodes.csv", "a") as file:
        file.write("9,64,0.1,99,4,\n10,6")
    a3c.train(resume=first.run_name, max_steps=64)
    lines = episodes(first.log_dir)
    assert [int(line["episodes"]) for line in lines] == list(range(1, 17))
    assert [int(line["steps"]) for line in lines] == [32] * 8 + [64] * 8
    assert {(line["reward"], line["length"], line["success"]) for line in lines} == {("2", "4", "")}


@pytest.mark.slow
def test_the_episodes_are_on_disk_before_the_checkpoint_that_counts_them(train, monkeypatch):
    save_last, missing = Saver.save_last, set()

    def checking(saver, progress):
        missing.add(progress.episodes - len(episodes(Path("logs/a"))))
        return save_last(saver, progress)

    monkeypatch.setattr(Saver, "save_last", checking)
    train(Scripted, max_steps=96, checkpoint_interval=1e-6, run_name="a")
    assert missing == {0}


@pytest.mark.slow
def test_a_short_run_has_a_training_curve(train):
    result = train(lambda: Scripted(length=2), max_steps=640)
    steps, rewards = plots.curve(Run(result.log_dir), "train", "train_reward", "steps")
    assert len(steps) == 320 / 20
    assert set(rewards) == {2}


@pytest.mark.parametrize(
    ("total", "kept"), [(UNTHINNED_EPISODES, 200), (UNTHINNED_EPISODES + 200, 20), (2_000_000, 2)]
)
def test_episodes_are_thinned_by_their_number(total, kept):
    report = Report()
    report.add_episodes([Episode(1.0, 1, None, False)] * 200)
    report.number_episodes(0, total)
    assert len(report.logged) == kept
