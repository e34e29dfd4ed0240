import json
import sys
from pathlib import Path

import pytest
import torch

import a3c

from support import ROOT, rows, saved, session_members, started, wait_until
from toy_envs import Scripted

ENV = "toy_envs:Scripted-v0"


@pytest.mark.slow
def test_everything_continues_and_the_newer_model_wins_a_tie(train, capsys):
    first = train(ENV, env_kwargs={"reward": 5}, anneal_steps=512, lr=0.01, run_name="a")
    before, old_rows = saved(first.last_model), rows(first.log_dir)
    second = train(ENV, resume="a", max_steps=512)
    after, new_rows = saved(second.last_model), rows(second.log_dir)

    assert (second.steps, second.best_reward) == (512, 15)
    assert second.seconds > first.seconds and second.episodes > first.episodes
    assert saved(second.best_model)["steps"] == 512
    assert after["optimizer"]["steps"]["all"] == before["optimizer"]["steps"]["all"] + 4
    assert after["weights"]["value_statistics.count"] == 512
    assert new_rows[: len(old_rows)] == old_rows and new_rows[-1]["steps"] == 512
    assert rows(second.log_dir, "train")[-1]["lr"] < 0.0055
    assert "Changed --max-steps from 256 to 512" in (second.log_dir / "events.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"amsgrad": True}, {"algo": "sac", "warmup_steps": 50}, {"whiten": True}]
)
def test_resuming_restores_every_tensor(settings, train):
    before = saved(train("Pendulum-v1", **settings).last_model)
    after = saved(train("Pendulum-v1", resume=True).last_model)  # already at its limit
    torch.testing.assert_close(after["weights"], before["weights"], rtol=0, atol=0)
    for part in ("moments", "whitening")[: 1 + ("whiten" in settings)]:
        state = before["optimizer"][part]
        torch.testing.assert_close(after["optimizer"][part], state, rtol=0, atol=0)
        assert all(x.any() for x in state.values())


@pytest.mark.parametrize(
    "change", [{"hidden_size": 9}, {"recurrent": True}, {"algo": "ppo"}, {"env": "Acrobot-v1"}]
)
def test_a_change_of_network_is_refused(change, train):
    train(run_name="a")
    with pytest.raises(a3c.BadInput, match="start a new run"):
        train(resume="a", **change)


@pytest.mark.slow
def test_a_new_run_never_overwrites_an_old_one(train):
    first, second = train(), train()
    assert first.run_name != second.run_name
    with pytest.raises(a3c.BadInput, match=f'resume="{first.run_name}"'):
        train(run_name=first.run_name)


@pytest.mark.slow
def test_the_order_of_settings(train):
    first = train(lr=0.1, gamma=0.5, tau=0.5)
    Path("more.toml").write_text("gamma = 0.6\ntau = 0.6")
    second = train(resume=True, config="more.toml", tau=0.7)
    config = json.loads((second.log_dir / "config.json").read_text())
    assert (config["lr"], config["gamma"], config["gae_lambda"]) == (0.1, 0.6, 0.7)
    third = a3c.train(config=first.log_dir / "config.json")
    assert third.run_name != first.run_name
    again = json.loads((third.log_dir / "config.json").read_text())
    assert {k for k in config if again[k] != config[k]} - {"started"} == {"run_name", "run_id"}


@pytest.mark.slow
def test_load_starts_a_new_run_from_the_newest_weights(train):
    first = train(hidden_size=9)
    second = train(load=True, lr=0)
    assert second.run_name != first.run_name and second.steps == 256
    weights = [saved(run.last_model)["weights"]["actor.weight"] for run in (first, second)]
    assert torch.equal(*weights)


@pytest.mark.slow
def test_after_sigkill_no_child_remains_and_the_run_resumes(train):
    flags = "--env CartPole-v1 --backend gymnasium -w 2 --run-name a --checkpoint-interval 0.2"
    with started(sys.executable, ROOT / "main.py", *flags.split()) as process:
        wait_until(
            lambda: (
                rows("logs/a", "train")[-1]["steps"] and saved("trained_models/a/last.pt")["steps"]
            )
        )
        with pytest.raises(a3c.BadInput, match="still training"):
            train(resume="a")
        process.kill()
        wait_until(lambda: not session_members(process.pid), 20)
    with open("logs/a/metrics.jsonl", "a") as log:
        log.write('{"kind": "tra')
    steps = saved("trained_models/a/last.pt")["steps"]
    result = train(resume="a", workers=1, max_steps=steps + 64)
    assert rows(result.log_dir)[-1]["steps"] == result.steps == steps + 64


def test_an_unnamed_resume_never_takes_another_factorys_run(train):
    train(lambda: Scripted(length=3))
    with pytest.raises(a3c.BadInput, match="no run of"):
        train(lambda: Scripted(length=4), resume=True)


@pytest.mark.slow
def test_a_chosen_topology_is_kept(train):
    train(algo="impala", workers=1, topology="hogwild")
    result = a3c.train(resume=True)
    assert saved(result.last_model)["settings"]["topology"] == "hogwild"


@pytest.mark.slow
def test_a_runs_folder_names_it(train):
    first, _ = train(run_name="a"), train(run_name="b")
    for folder in (first.log_dir, first.last_model.parent):
        assert train(resume=folder).run_name == "a"
