"""The real clients of W&B (offline), MLflow (SQLite) and TensorBoard, and what they stored."""

import json
import os
import struct
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import a3c
from a3c.reporting.runs import SWEEP_FILE
from a3c.runtime.processes import trackers
from a3c.tracking import TRACKERS
from a3c.tracking.base import TrackedRun, Tracker, without_secrets
from a3c.tracking.group import TrackerGroup

from support import KILLED, OLD_WINE, not_on_old_wine, rows, started_unheard, wait_until
from toy_envs import Scripted

pytestmark = pytest.mark.slow
NO_TELEMETRY = {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
ODD_NAME = "../[odd]//name*"


class Odd(Scripted):
    """Has a metric whose name is no path and no pattern."""

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {ODD_NAME: 2.0}


def keep_local(patch, folder):
    """No client may use a server, or this user's own settings."""
    for name in [x for x in os.environ if x.startswith(("WANDB_", "MLFLOW_"))]:
        patch.delenv(name)
    for name, value in (NO_TELEMETRY | {"WANDB_MODE": "offline"}).items():
        patch.setenv(name, value)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        patch.setenv(name, str(folder / name))


@pytest.fixture(autouse=True)
def local(monkeypatch, tmp_path):
    keep_local(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One run in a sweep's folder, resumed once, with every tracker."""
    folder = tmp_path_factory.mktemp("tracked")
    with pytest.MonkeyPatch.context() as patch:
        keep_local(patch, folder)
        patch.chdir(folder)
        patch.setattr(trackers, "_CLOSE_SECONDS", 200)
        small = {"workers": 0, "envs_per_worker": 4, "eval_episodes": 2, "eval_every_steps": 64}
        others = [] if OLD_WINE else ["wandb", "mlflow"]
        own = {"tracker": others, "tensorboard_logger": True, "lr": 0.003}
        Path("logs/study").mkdir(parents=True)
        Path("logs/study", SWEEP_FILE).write_text("{}")
        a3c.train(Odd, run_name="seed=1", log_dir="logs/study", max_steps=128, **small, **own)
        result = a3c.train(resume="seed=1", max_steps=256)
    logs = folder / result.log_dir
    tests = [(row["steps"], row["reward_mean"]) for row in rows(logs, "test")]
    assert [steps for steps, _ in tests] == [64, 128, 192, 256]
    assert "Warning" not in (logs / "events.log").read_text()
    return SimpleNamespace(
        folder=folder,
        logs=logs,
        tests=tests,
        name=result.run_name,
        id=json.loads((logs / "config.json").read_text())["run_id"],
        final=result.final_reward,
        model=(folder / result.best_model).read_bytes(),
    )


def wandb_records(path):
    """The records of a .wandb file, which has the layout of a LevelDB log."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, whole, block = path.read_bytes(), 7, b"", 32768
    while at + 7 <= len(data):
        _, size, part = struct.unpack_from("<IHB", data, at)
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        if part in (1, 4):  # a whole record, or the last part of one
            yield Record.FromString(whole)
            whole = b""
        if -at % block < 7:
            at += -at % block


def table(items):
    return {x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in items}


@not_on_old_wine
def test_wandb(run):
    sessions = [list(wandb_records(x)) for x in sorted(run.logs.glob("wandb/offline-*/*.wandb"))]
    assert len(sessions) == 2

    def of(kind, records=sessions[0] + sessions[1]):
        return [getattr(record, kind) for record in records if record.HasField(kind)]

    assert {(x.run_id, x.project, x.run_group, x.display_name) for x in of("run")} == {
        (run.id, "a3c", "study", run.name)
    }
    settings = [table(x.update) for x in of("config") if "lr" in table(x.update)]
    assert [(x["lr"], x["max_steps"]) for x in settings] == [(0.003, 128), (0.003, 256)]
    assert {(x.glob_name, x.step_metric) for x in of("metric") if x.glob_name} == {("*", "steps")}
    history = [table(x.item) for x in of("history")]
    tests = [(x["steps"], x["test/reward_mean"]) for x in history if "test/reward_mean" in x]
    assert tests == run.tests and history[-1][f"test/info/{ODD_NAME}"] == 2
    own_steps = [x["_step"] for x in history]
    assert own_steps == sorted(set(own_steps))  # or an upload would drop rows
    summary = {
        k: x for record in of("summary", sessions[1]) for k, x in table(record.update).items()
    }
    assert (summary["final_reward"], summary["stop_reason"]) == (run.final, "max_steps")
    (model,) = of("artifact", sessions[1])[0].manifest.contents
    assert (model.path, Path(model.local_path).read_bytes()) == ("best.pt", run.model)
    assert not of("stats") and not of("environment")


@not_on_old_wine
def test_mlflow(run):
    import mlflow

    client = mlflow.MlflowClient(f"sqlite:///{run.folder}/mlflow.db")
    (tracked,) = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    info, data = tracked.info, tracked.data
    assert (info.run_name, info.status, data.tags["a3c.run_id"]) == (run.name, "FINISHED", run.id)
    assert (data.params["lr"], data.params["max_steps"]) == ("0.003", "128")
    assert data.tags["resumed.max_steps"] == "256" and "resumed.lr" not in data.tags
    history = client.get_metric_history(info.run_id, "test/reward_mean")
    assert sorted((x.step, x.value) for x in history) == run.tests
    assert data.metrics["final_reward"] == run.final
    assert [x for name, x in data.metrics.items() if "odd" in name] == [2, 2]
    assert Path(client.download_artifacts(info.run_id, "best.pt", ".")).read_bytes() == run.model


def test_tensorboard(run):
    board = EventAccumulator(str(run.logs / "tensorboard")).Reload()
    assert [(x.step, x.value) for x in board.Scalars("test/reward_mean")] == run.tests
    final = board.Scalars("final_reward")[-1]
    assert (final.step, final.value) == (256, run.final)
    (content,) = board.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["lr"].number_value == 0.003


def test_tensorboard_keeps_its_folder_when_the_env_changes_the_working_folder(train, tmp_path):
    class Wanders(Scripted):
        def step(self, action):
            os.chdir(tmp_path / "elsewhere")
            return super().step(action)

    Path("elsewhere").mkdir()
    train(Wanders, tracker="tensorboard", run_name="a")
    board = EventAccumulator(str(tmp_path / "logs/a/tensorboard")).Reload()
    assert board.Scalars("train/updates")[-1].step == 256
    assert not os.listdir(tmp_path / "elsewhere")


@not_on_old_wine
def test_wandb_logs_offline_when_it_cannot_go_online(monkeypatch):
    import wandb

    def init(mode=None, **keywords):
        if mode != "offline":
            raise wandb.errors.UsageError("No API key configured")
        return real(mode=mode, **keywords)

    real, said = wandb.init, []
    monkeypatch.setattr(wandb, "init", init)
    try:
        TRACKERS["wandb"](said.append, said.append).start(TrackedRun("x", "a", None, {}, Path(), 0))
    finally:
        wandb.teardown()
    assert "No API key configured" in said[0] and "wandb sync" in said[1]


def faulty(fault):
    """A tracker that writes down its calls, and goes wrong in the named way."""

    class Faulty(Tracker):
        variables = TRACKERS["wandb"].variables | TRACKERS["mlflow"].variables

        def _called(self, method, *figures):
            with open("calls", "a") as file:
                print(method, *figures, file=file)
            print("chatter of the library")
            if fault == f"{method} hangs":
                time.sleep(600)
            if fault == f"{method} raises":
                raise ConnectionError("no route")
            if fault == f"{method} crashes":
                os.kill(os.getpid(), 9)

        def start(self, run):
            self._called("start", os.getpid(), *map(os.environ.get, NO_TELEMETRY))

        def log(self, metrics, steps):
            self._called("log")

        def close(self, outcome):
            self._called("close", outcome.stop_reason)

    return Faulty


@pytest.mark.parametrize(
    ("fault", "warning"),
    [
        ("start raises", "raised ConnectionError: no route"),
        ("log raises", "could not log a row (ConnectionError: no route)"),
        ("log crashes", KILLED),
        ("log hangs", "did not finish"),
        ("close raises", "raised ConnectionError: no route"),
    ],
)
def test_a_faulty_tracker_costs_one_warning(train, monkeypatch, capfd, fault, warning):
    def wait_for_it(row, run):
        wait_until(lambda: Path("calls").read_text())

    monkeypatch.setitem(TRACKERS, "wandb", faulty(fault))
    if "hangs" in fault:
        monkeypatch.setattr(trackers, "_QUIET_SECONDS", 0.1)
        monkeypatch.setattr(trackers, "_CLOSE_SECONDS", 0.2)
    for name in NO_TELEMETRY:  # no real client runs here
        monkeypatch.delenv(name)
    before = dict(os.environ)
    result = train(Scripted, tracker="wandb", eval_every_steps=64, callback=wait_for_it)
    output, errors = capfd.readouterr()
    assert (result.stop_reason, result.final_reward, dict(os.environ)) == ("max_steps", 3, before)
    assert len(errors.splitlines()) == 1 and warning in errors and "chatter" not in output
    calls = Path("calls").read_text().splitlines()
    _, process, *variables = calls[0].split()
    assert variables == list(NO_TELEMETRY.values()) and not psutil.pid_exists(int(process))
    if fault == "log raises":
        assert calls[1:] == ["log"] * len(rows(result.log_dir)) + ["close max_steps"]


def test_a_killed_run_is_closed_and_the_steps_that_it_lost_are_hidden_on_resuming(train):
    def logged():
        board = EventAccumulator("logs/a/tensorboard").Reload()
        return [x.step for x in board.Scalars("train/updates")]

    flags = "--env Recall-v0 -w 0 --tracker tensorboard --checkpoint-interval 1h --run-name a"
    command = sys.executable, "-m", "a3c", "train", *flags.split()
    with started_unheard(*command) as process:
        wait_until(
            lambda: list(Path("logs/a/tensorboard").iterdir()) and rows("logs/a", "train")[1]
        )
        children = psutil.Process(process.pid).children()
        process.kill()
        wait_until(lambda: not any(x.is_running() and x.status() != "zombie" for x in children))
    assert logged()[0] == rows("logs/a", "train")[0]["steps"] > 64
    result = a3c.train(resume="a", max_steps=64, eval_episodes=2)
    assert max(logged()) == result.steps


def test_passwords_in_keywords_are_not_sent():
    def settings(secret):
        keywords = {"broker": {"API_KEY": secret}, "db": f"postgresql://me:{secret}@db/x"}
        keywords |= {"tokenizer": "gpt2", "start_token": 3}
        return {"env_kwargs": keywords, "wrapper": [f'feeds:Feed {{"password": "{secret}"}}']}

    assert without_secrets(settings("hunter2")) == settings("***")


@pytest.mark.parametrize(("keyword", "is_sent"), [("password", False), ("user", True)])
def test_a_model_that_holds_a_password_is_not_sent(keyword, is_sent):
    tracker, group, model = Mock(), TrackerGroup(), Path("best.pt")
    model.touch()
    settings = without_secrets({"env_kwargs": {keyword: "hunter2"}})
    group.start([tracker], TrackedRun("id", "a", None, settings, Path.cwd(), 0))
    group.finish({"stop_reason": "max_steps", "steps": 1}, model)
    assert tracker.close.call_args.args[0].best_model == (model.absolute() if is_sent else None)
