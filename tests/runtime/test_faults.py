"""Whole runs in which something goes wrong."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

import a3c

from support import (
    KILLED,
    ON_WINDOWS,
    ROOT,
    finished,
    press_ctrl_c,
    rows,
    saved,
    session_members,
    started,
    summary,
    wait_until,
)

if not ON_WINDOWS:
    import resource

ENV = "toy_envs:Faulty-v0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"), [("nan reward", "reward"), ("inf observation", "observation")]
)
@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_a_non_finite_step_is_named_and_goes_no_further(algo, fault, cause, train, capsys):
    kwargs = {"fault": fault, "marker": "done"}
    settings = {"workers": 1, "max_steps": 1500, "warmup_steps": 100, "save_replay": algo == "dqn"}
    result = train(ENV, env_kwargs=kwargs, algo=algo, **settings)
    assert f"worker 0 met a non-finite {cause}" in capsys.readouterr().err
    assert summary(result.log_dir)["faults"] == {f"non-finite {cause}": 1}
    last = saved(result.last_model)
    assert all(
        x.isfinite().all()
        for x in [*last["weights"].values(), *last["optimizer"]["moments"].values()]
    )
    assert rows(result.log_dir, "train")[-1]["updates"] > 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan reward", "worker 0 stopped: the env keeps returning a non-finite reward"),
        ("wrong shape", "worker 0 stopped: the env's observation does not fit"),
        (
            "raise",
            "worker 0 raised RuntimeError: the gearbox broke, and has used up its 3 restarts",
        ),
    ],
)
def test_a_lasting_fault_ends_the_run_with_its_cause_and_a_model(fault, message, cli):
    flags = ["--env", ENV, "--env-kwargs", f'{{"fault": "{fault}"}}', "--max-time", 280, "-w", 2]
    status, _, errors = cli("train", *flags, "--run-name", "a")
    assert status == 1 and message in errors.splitlines()[-1]
    assert summary("logs/a")["stop_reason"] == "error"
    assert saved("trained_models/a/last.pt")["steps"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "where", "report", "trace"),
    [
        ("raise", "worker 0", "raised RuntimeError: the gearbox broke", "toy_envs.py"),
        ("hang", "worker 0", "made no progress for 2 s", "toy_envs.py"),
        ("die", "actor 0", KILLED, ""),
        ("die", "tester", KILLED, ""),
        ("hang", "tester", "made no progress for 2 s", "toy_envs.py"),
    ],
)
def test_a_failed_process_is_reported_and_restarted(fault, where, report, trace, train, capsys):
    kwargs = {"fault": fault, "where": where, "marker": "done"}
    algo = "impala" if where == "actor 0" else "a3c"
    result = train(
        ENV, env_kwargs=kwargs, algo=algo, workers=1, timeout=2, max_steps=1000, eval_episodes=96
    )
    errors = capsys.readouterr().err
    assert f"{where} {report}" in errors and trace in errors
    assert (result.stop_reason, result.best_reward) == ("max_steps", 20)
    assert summary(result.log_dir)["restarts"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "flags"),
    [
        (signal.SIGINT, "-w 2"),
        (signal.SIGTERM, "-w 2 --algo impala"),
        (signal.SIGTERM, "-w 0"),
    ],
)
@pytest.mark.unix("needs Unix's signals")
def test_a_signal_saves_and_leaves_nothing_behind(number, flags):
    command = sys.executable, ROOT / "main.py", "--env", "Recall-v0", "--run-name", "a"
    with started(*command, *flags.split()) as process:
        steps = wait_until(lambda: rows("logs/a", "train")[-1]["steps"])
        members = session_members(process.pid)
        assert not any("/dev/shm" in Path(f"/proc/{pid}/maps").read_text() for pid in members)
        for pid, name in members.items():
            if name == "a3c learner":  # so that the actors' queue is full
                os.kill(pid, signal.SIGSTOP)
                time.sleep(0.5)
        os.killpg(process.pid, number)
        _, errors = process.communicate(timeout=30)
        assert (process.returncode, errors) == (128 + number, "")
        wait_until(lambda: not session_members(process.pid), 10)
    assert summary("logs/a")["stop_reason"] == "interrupted"
    assert saved("trained_models/a/last.pt")["steps"] >= steps
    assert a3c.evaluate("trained_models/a/best.pt", 2).lengths == [6, 6]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGSTOP", "SIGKILL"])
@pytest.mark.unix("needs fork")
def test_the_run_outlives_the_server_that_starts_its_children(name):
    def server():
        commands = {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in session_members(main)}
        return min((pid for pid, command in commands.items() if "forkserver" in command), default=0)

    flags = "--env Recall-v0 -w 1 --max-steps 500"
    with started(sys.executable, ROOT / "main.py", *flags.split()) as process:
        main = process.pid
        os.kill(victim := wait_until(server), signal.SIGSTOP)
        if name == "SIGKILL":  # while the main process waits for its first child
            wait_until(lambda: list(Path("trained_models").glob("*/best.pt")))
        os.kill(victim, getattr(signal, name))
        assert process.wait(60) == 0


@pytest.mark.slow
@pytest.mark.unix("needs fork")
def test_a_death_is_noticed_while_the_server_is_stopped():
    with started(sys.executable, ROOT / "main.py", "--env", "Recall-v0", "-w", 1) as process:
        wait_until(lambda: rows(next(Path("logs").iterdir(), "none"), "train")[-1]["steps"])
        worker = next(k for k, v in session_members(process.pid).items() if v == "a3c worker 0")
        server = int(Path(f"/proc/{worker}/stat").read_text().rpartition(")")[2].split()[1])
        os.kill(server, signal.SIGSTOP)
        os.kill(worker, signal.SIGKILL)
        assert "worker 0 was killed by SIGKILL" in process.stderr.readline()


@pytest.mark.slow
def test_a_signal_during_start_up_is_quiet():
    with started(sys.executable, ROOT / "main.py", "--env", "Recall-v0", "-w", 2) as process:
        # On Windows, a launcher and the console's host come before the first child.
        wait_until(lambda: len(session_members(process.pid)) > (3 if ON_WINDOWS else 2))
        press_ctrl_c(process)
        _, errors = process.communicate(timeout=30)
        assert (process.returncode, errors) == (130, "")
        wait_until(lambda: not session_members(process.pid), 10)


@pytest.mark.slow
@pytest.mark.unix("needs ulimit")
def test_a_low_open_file_limit_is_raised_or_explained():
    command = sys.executable, ROOT / "main.py", "--env", "Recall-v0", "-w", 2, "--max-steps", 500
    run = finished(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))
    )
    assert run.returncode == 2 and "ulimit -n 72" in run.stderr
    run = finished(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 72))
    )
    assert run.returncode == 0


@pytest.mark.parametrize(
    ("kilobytes", "flags"),
    [
        (10, "-w 0"),  # the weights, in shared memory
        (90, "-w 0 --without whitening"),  # last.pt
        (1000, "-w 1 --algo impala --envs-per-worker 500 --num-steps 200"),  # the queue
    ],
)
@pytest.mark.unix("needs ulimit")
def test_a_limit_on_file_size_is_explained_before_the_run_starts(
    cli, monkeypatch, kilobytes, flags
):
    def limits(kind, real=resource.getrlimit):
        return (kilobytes * 1024,) * 2 if kind == resource.RLIMIT_FSIZE else real(kind)

    monkeypatch.setattr(resource, "getrlimit", limits)
    status, output, errors = cli("train", "--env", "CartPole-v1", "--max-steps", 64, *flags.split())
    assert (status, output, len(errors.splitlines())) == (2, "", 1) and "ulimit -f" in errors
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.unix("needs ulimit")
def test_under_a_real_limit_on_file_size():
    script = 'ulimit -f 100; exec "$@" --env CartPole-v1 -w 1 --max-steps 64'
    run = finished("bash", "-c", script, "-", sys.executable, "-B", ROOT / "main.py")
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1) and "100 kB" in run.stderr
