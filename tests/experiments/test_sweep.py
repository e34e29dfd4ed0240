import contextlib
import importlib
import json
import os
import signal
import sys
from pathlib import Path

import gymnasium
import pytest
from gymnasium.wrappers import TransformReward

import a3c
from a3c import system
from a3c.cli.experiment import assignments
from a3c.experiments.launch.pool import Pool

from support import environment, rows, same_weights, session_members, started, summary, wait_until


@pytest.mark.slow
def test_every_combination_runs_as_it_would_alone(quiz):
    runs = a3c.sweep("s", seeds=[1, 2], vary={"lr": ["0", 0.01]}, **quiz)
    assert [(run.label, run.seed) for run in runs] == [
        (label, seed) for seed in (1, 2) for label in ("lr=0", "lr=0.01")
    ]
    for run in runs:
        assert run.log_dir.parent == Path("logs/s")
        assert [row["steps"] for row in rows(run.log_dir, "test")] == list(range(32, 641, 32))
        assert run.wall_seconds > run.summary["seconds"]
    alone = a3c.train(**quiz, workers=0, lr=0.01, seed=2)
    assert same_weights(alone.last_model, runs[3].best_model.with_name("last.pt"))
    top, other = a3c.compare(runs)
    assert (top["label"], other["label"]) == ("lr=0.01", "lr=0")
    assert top["mean"] > 0.75 > other["mean"]

    assert a3c.sweep("s", seeds=[1, 2], vary={"lr": [0, 0.01]}, **quiz) == runs
    with pytest.raises(a3c.BadInput, match="was begun with max_steps=640, not 700"):
        a3c.sweep("s", seeds=[1, 2], vary={"lr": [0, 0.01]}, **quiz | {"max_steps": 700})


@pytest.mark.slow
def test_a_failed_run_stops_no_other_and_is_tried_again(cli, quiz, as_flags):
    vary = 'env_kwargs={"breaks":"flaw","note":"a,/b"},{}'
    command = "sweep", "--name", "s", "--seeds", 1, "--vary", vary, *as_flags(quiz)
    Path("flaw").touch()
    status, _, errors = cli(*command)
    assert status == 1
    assert "the [red]gearbox[/] broke" in errors
    assert "1 of 2 runs failed" in errors and "they differ in the env keywords" in errors
    assert [(x["status"], x["runs"], x["reward"]) for x in a3c.runs()] == [("failed", 2, None)]
    assert [row["label"] for row in a3c.compare("s")] == ["algo=a3c"]
    Path("flaw").unlink()
    assert cli(*command)[0] == 0
    assert len(a3c.compare("s")) == 2
    assert cli("plot", "s")[:2] == (0, "Wrote rewards.png\n")


@pytest.mark.slow
def test_runs_with_workers_take_their_share_of_the_cores(quiz, monkeypatch):
    monkeypatch.setattr(system, "usable_cores", lambda: 2)
    crowds, poll = set(), Pool.poll

    def noting(pool):
        crowds.add(tuple(job.variant.flags["workers"] for job in pool.running))
        return poll(pool)

    monkeypatch.setattr(Pool, "poll", noting)
    runs = a3c.sweep("s", seeds=[1], vary={"workers": [0, 2]}, **quiz)
    assert crowds == {(0,), (2,)}
    assert [run.summary["stop_reason"] for run in runs] == ["max_steps"] * 2


@pytest.mark.slow
def test_a_cold_start_is_a_new_interpreter(quiz, monkeypatch):
    monkeypatch.syspath_prepend(os.getcwd())

    def make():
        assert "multiprocessing.spawn" in str(sys.orig_argv) or "pytest" in sys.modules
        return importlib.import_module("quiz").Quiz()

    (run,) = a3c.sweep("s", seeds=[1], cold_start=True, **quiz | {"env": make})
    assert (run.error, run.summary["steps"]) == (None, 640)


@pytest.mark.slow
def test_a_lambda_is_an_env_like_any_other(quiz, monkeypatch):
    def make():
        from quiz import Quiz

        return Quiz()

    monkeypatch.syspath_prepend(os.getcwd())
    for seeds in ([1], [1, 2]):
        runs = a3c.sweep("s", seeds=seeds, **quiz | {"env": lambda: make(), "lr": 0.01})
    (row,) = a3c.compare(runs)
    assert (row["seeds"], row["mean"] > 0.75) == (2, True)
    other = {"env": lambda: TransformReward(make(), abs), "lr": 0.01}
    with pytest.raises(a3c.BadInput, match="other code or captured values"):
        a3c.sweep("s", seeds=seeds, **quiz | other)


@pytest.mark.slow
def test_no_two_runs_share_an_env_index(quiz):
    vary = {"env_kwargs": [{"note": "first"}, {"note": "second"}]}
    a3c.sweep("s", seeds=[1], vary=vary, **quiz | {"env": "quiz:Numbered"})
    first, second = (set(Path(x).read_text().split()) for x in ("first", "second"))
    first.remove("0"), second.remove("0")  # the sweep's own, which it builds before any run
    assert min(len(first), len(second)) >= 3 and not first & second


@pytest.mark.slow
def test_a_scripts_own_wrappers_reach_every_run(quiz):
    class Lifted(gymnasium.RewardWrapper):
        __module__, __qualname__ = "__main__", "Lifted"

        def reward(self, reward):
            return reward + 10

    for seeds in ([1], [1, 2]):
        wrapper = [Lifted, lambda env, by: TransformReward(env, lambda x: x * by), {"by": -1}]
        runs = a3c.sweep("s", seeds=seeds, wrapper=wrapper, **quiz)
    (row,) = a3c.compare(runs)
    assert (row["seeds"], row["mean"] < -9) == (2, True)


@pytest.mark.slow
@pytest.mark.unix("needs a pseudo-terminal")
def test_after_ctrl_c_and_a_kill_each_run_is_done_once(cli, quiz, as_flags):
    flags = "sweep", "--name", "s", "--seeds", 1, 2, 3, "--checkpoint-interval", 0.1
    flags += (*as_flags(quiz),)
    first, crawl = Path("logs/s/seed=1"), Path("crawl")
    crawl.touch()
    screen, terminal = os.openpty()
    options = {"stdout": terminal, "env": environment(TERM="xterm", NO_COLOR="1")}
    with started(sys.executable, "-m", "a3c", *flags, **options) as process:
        os.close(terminal)
        shown = b""
        while b"running" not in shown or not rows_of(first):
            shown += os.read(screen, 65536)
        os.killpg(process.pid, signal.SIGINT)
        with contextlib.suppress(OSError):
            while more := os.read(screen, 65536):
                shown += more
        os.close(screen)
        assert process.wait() == 130
    assert b"3 runs in logs/s" in shown
    assert b"The same command again" in shown
    assert summary(first)["stop_reason"] == "interrupted"

    with started(sys.executable, "-m", "a3c", *flags) as process:
        wait_until(lambda: "Resuming" in (first / "events.log").read_text())
        status, _, errors = cli(*flags)
        assert (status, "is still running" in errors) == (2, True)
        process.kill()
        wait_until(lambda: not session_members(process.pid))

    crawl.unlink()
    Path("trained_models/s/seed=3").mkdir(exist_ok=True)  # as if killed before its first save
    assert cli(*flags)[0] == 0
    assert [summary(x)["steps"] for x in Path("logs/s").glob("seed=*")] == [640] * 3
    assert json.loads(Path("logs/s/sweep.json").read_text())["seed=1"]["wall_seconds"] is None


@pytest.mark.parametrize("text", ["1e-3,1e-2", "1e-05,3E-4,1e+2", "0,1e-2", "1,0.9,0", "10,100"])
def test_commas_between_values_are_accepted(text):
    assert assignments("--vary", [f"x={text}"], "KEY=A,B") == {"x": text.split(",")}


def test_quotes_keep_a_value_with_commas_together():
    found = assignments("--vary", ['opponents="self:4,past:1",self'], "KEY=A,B")
    assert found == {"opponents": ["self:4,past:1", "self"]}


def rows_of(folder):
    return (folder / "metrics.jsonl").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--vary lrr=1,2", "unknown setting 'lrr'; did you mean 'lr'?"),
        ("--vary lr=0,001", "--vary has 0,001, but a comma separates values"),
        ("--vary lr=2,5e-4", "a comma separates"),
        ("--vary replay_size=10,000", "a comma separates"),
        ("--vary lr=", "--vary takes KEY=A,B"),
        ("--vary lr=0.1,fast", "--lr is 'fast'"),
        ("--vary lr=0.1,1e-1", "lr has 0.1 twice"),
        ("--vary lr=0.1,0.2 --lr 0.3", "lr is both varied and set"),
        ("--vary seed=1,2", "use --seeds"),
        ("--vary algo=ppo,sac", "with algo=sac: SAC needs continuous"),
        ("--vray lr=1,2", "--vray"),
        ("--seeds 1 1", "--seeds has 1 twice"),
        ("--max-steps none", "the runs would never end"),
        ("--resume", "drop --resume"),
        ("--name ../up", "--name is '../up'"),
        (
            " ".join(f"--vary {x}=1,2,3,4,5,6,7,8,9,10" for x in ("lr", "layers", "num_steps")),
            "that is 5,000 runs",
        ),
    ],
)
def test_bad_input_gets_one_line_before_anything_starts(cli, arguments, words):
    common = "sweep --name s --env CartPole-v1 --backend gymnasium --max-steps 100"
    status, output, errors = cli(*common.split(), *arguments.split())
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert words in errors
    assert not Path("logs").exists()
