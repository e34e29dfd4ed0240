"""With the real launcher. gforker is the one that listens on no network interface."""

import os
import signal
import sys
from pathlib import Path

import pytest

from a3c.experience.replay_files import saved_steps

from support import (
    BIN,
    ROOT,
    environment,
    finished,
    rows,
    saved,
    session_members,
    started,
    summary,
    wait_until,
)

pytestmark = pytest.mark.unix("needs MPICH")
LAUNCHER = BIN / "mpiexec.gforker"
# Each rank works in a folder of its own, as on hosts with no shared file system.
APART = "sh", "-c", 'mkdir -p rank$PMI_RANK && cd rank$PMI_RANK && exec "$@"', "sh"


def training(flags, *more, ranks=2):
    return LAUNCHER, "-n", ranks, *APART, sys.executable, ROOT / "main.py", *flags.split(), *more


@pytest.mark.slow
def test_two_ranks_hold_the_same_weights_as_one_doubled_batch():
    run = finished(LAUNCHER, "-n", 2, sys.executable, Path(__file__).with_name("mpi_equality.py"))
    assert (run.returncode, run.stdout.count("equal")) == (0, 2), run.stderr


@pytest.mark.slow
def test_ranks_share_the_evaluation_and_one_writes_and_resumes():
    flags = "--env toy_envs:ByRank-v0 --algo dqn --eval-episodes 5 --save-replay --run-name a"
    run = finished(*training(flags, "--max-steps", 2000))
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("Reached the step limit") == 1
    # Three games of 3 steps on rank 0, and two of 17 on rank 1.
    assert {(x["test_episodes"], x["reward_mean"]) for x in rows("rank0/logs/a", "test")} == {
        (5, 8.6)
    }

    run = finished(*training("--resume a --max-steps 3000"))
    assert run.returncode == 0, run.stderr
    assert 3000 <= summary("rank0/logs/a")["steps"] == saved_steps(Path("rank0/trained_models/a"))
    assert os.listdir("rank1") == []


@pytest.mark.slow
def test_impala_with_actors_on_other_ranks():
    flags = "--env Recall-v0 --recurrent --algo impala --topology actor-learner --run-name a"
    run = finished(
        *training(flags, "--target-reward", 1, "--max-steps", "300k", "--eval-episodes", 20)
    )
    assert run.returncode == 0, run.stderr
    assert summary("rank0/logs/a")["stop_reason"] == "target_reward"
    lags = [row["policy_lag"] for row in rows("rank0/logs/a") if "policy_lag" in row]
    assert 0.5 < lags[-1] <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"), [("raise", "the gearbox broke"), ("hang", "no progress")]
)
def test_a_fault_on_one_rank_ends_all(fault, message):
    flags = "--env toy_envs:ByRank-v0 --run-name a --timeout 3 --checkpoint-interval 0.001"
    run = finished(*training(flags, "--env-kwargs", f'{{"fault": "{fault}"}}'))
    assert run.returncode != 0
    assert "rank 1" in run.stderr and message in run.stderr
    assert saved("rank0/trained_models/a/last.pt")["steps"] > 0


@pytest.mark.slow
def test_a_signal_to_one_rank_stops_all_and_saves():
    with started(*training("--env Recall-v0 --algo ppo --run-name a")) as process:
        wait_until(lambda: rows("rank0/logs/a", "train")[-1]["steps"])
        os.kill(max(session_members(process.pid)), signal.SIGTERM)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 143, errors
    assert Path("rank0/logs/a/diagnostics.png").exists()  # Python did not end amid the drawing
    assert saved("rank0/trained_models/a/last.pt")["steps"] == summary("rank0/logs/a")["steps"]


@pytest.mark.slow
def test_every_rank_finds_the_users_module_in_its_folder():
    Path("mine.py").write_text("import toy_envs\nclass Mine(toy_envs.Scripted): pass\n")
    flags = ["--env", "mine:Mine", "--max-steps", "500"]
    run = finished(LAUNCHER, "-n", 2, sys.executable, ROOT / "main.py", *flags)
    assert run.returncode == 0, run.stderr


@pytest.mark.slow
def test_bad_input_is_reported_once():
    run = finished(*training("--env CartPol-v1"))
    assert (run.returncode, run.stderr.count("did you mean CartPole-v1")) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "message"),
    [({}, "started 4 processes, but MPI joins 1"), ({"MPI4PY_LIBMPI": "absent"}, "no MPI library")],
)
def test_a_launcher_that_mpi_does_not_know_is_refused(variables, message):
    variables = environment(OMPI_COMM_WORLD_SIZE="4", **variables)
    run = finished(sys.executable, ROOT / "main.py", "--env", "Recall-v0", env=variables)
    assert run.returncode == 2 and message in run.stderr.splitlines()[-1]


def test_hogwild_opts_out_of_mpi_under_srun(train, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "4")
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    assert saved(train(topology="hogwild").last_model)["settings"]["workers"] == 0


@pytest.mark.slow
def test_ranks_play_themselves_and_their_past_versions():
    flags = "--env agent_envs:HigherWins --algo ppo --run-name a --max-steps 8k --eval-episodes 8"
    # On a quick machine, the run would end before the clock called for a first test.
    run = finished(*training(flags, "--eval-greedy", "true", "--eval-every-steps", "2k"))
    assert run.returncode == 0, run.stderr
    last = rows("rank0/logs/a", "test")[-1]
    assert last["losses"] == 0 and last["lead"] == 0  # both ranks met the same best model
    assert len(saved("rank0/trained_models/a/last.pt")["pool"]["steps"]) == 2
