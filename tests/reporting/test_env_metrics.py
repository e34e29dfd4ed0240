import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from rich.console import Console
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.config.settings import FileSettings, Limits
from a3c.envs.metrics import MAX_METRICS, mean_metrics, read_metrics
from a3c.reporting.display import Display

from support import rows

ODD_NAME = "[red]$\\x$\x1b\n\ud800"
LOOP = {}
LOOP["self"] = LOOP
NUMBERS = {"shipped": 3, "late": True, "kpi": {"cost": np.float32([2.5])}, 7: 1, ODD_NAME: 4}
MEANS = {"shipped": 3, "late": 1, "kpi/cost": 2.5, "7": 1, ODD_NAME: 4}
JUNK = {
    **dict(enumerate([np.nan, np.inf, 10**400, 1e308, 1j, "5", None, [1], object(), LOOP], 100)),
    **{"is_success": np.ones(3), "lives": np.nan, "when": np.datetime64(1, "ns")},
}


class Reports(gymnasium.Wrapper):
    def __init__(self, noise=0):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.noise = noise

    def step(self, action):
        *result, _ = self.env.step(action)
        if not result[2]:
            return *result, {"shipped": -1, "midway": 1}
        noise = {f"job {key}": 1 for key in self.np_random.integers(10**9, size=self.noise)}
        return *result, noise | JUNK | NUMBERS


@pytest.mark.slow
def test_the_last_infos_numbers_reach_every_output(train, cli):
    result = train(Reports, tensorboard_logger=True)
    for kind in ("train", "test"):
        row = rows(result.log_dir, kind)[-1]
        assert {k[5:]: x for k, x in row.items() if k.startswith("info/")} == MEANS
    board = EventAccumulator(str(result.log_dir / "tensorboard")).Reload()
    assert board.Scalars("test/info/kpi/cost")[-1].value == 2.5

    assert a3c.evaluate(result.best_model, 2).info == MEANS
    score = "eval", "--model", result.best_model, "-ne", 2
    assert json.loads(cli(*score, "--json")[1])["info"] == MEANS
    lines = [line.split() for line in cli(*score)[1].splitlines()]
    assert ["kpi/cost", "2.50"] in lines and [r"[red]$\x$\x1b\n\ud800", "4.00"] in lines

    keys = "--y", "shipped", "--y", ODD_NAME, "--y", "entropy"
    assert cli("plot", result.log_dir, *keys, "--out", "own.svg")[0] == 0
    assert "<!-- info/shipped -->" in Path("own.svg").read_text()
    status, _, errors = cli("plot", result.log_dir, "--y", "info/shiped")
    assert status == 2 and "give --y one of info/shipped," in errors


@pytest.mark.slow
def test_thousands_of_changing_keys_are_cut_down_with_a_warning(train, capfd):
    result = train(lambda: Reports(noise=3000), tensorboard_logger=True)
    row = rows(result.log_dir, "train")[-1]
    assert sum(name.startswith("info/") for name in row) == MAX_METRICS
    assert row["info/shipped"] == 3
    assert capfd.readouterr().err.count(f"At most {MAX_METRICS} numbers") == 1


def test_a_mean_is_over_the_episodes_that_have_the_number():
    infos = [{"a": 1, "b": 2}, {"a": 2, "b": np.nan}, {"a": 6}]
    assert mean_metrics(map(read_metrics, infos)) == pytest.approx({"a": 3, "b": 2})


def test_the_panel_shows_them_as_text():
    display = Display(FileSettings(run_name="run"), Limits())
    row = {"seconds": 1, "steps": 1, "info/[red]rate": 0.25} | {f"info/{i}": i for i in range(9)}
    display.train_row(row)
    display.test_row({"info/[red]rate": 0.5}, "", False)
    console = Console(width=80)
    with console.capture() as drawn:
        console.print(display._panel(row))
    words = " ".join(drawn.get().split())
    assert "[red]rate 0.25 0.50" in words and "2 more in metrics.jsonl" in words


def test_the_speed_shown_spans_rollouts_that_take_longer_than_a_row(capsys):
    display = Display(FileSettings(run_name="run"), Limits())
    for second in range(200):
        display.train_row({"seconds": second, "steps": second // 20 * 500, "episodes": 0})
    speeds = [int(line.split()[-2]) for line in capsys.readouterr().out.splitlines()]
    assert all(20 <= speed <= 25 for speed in speeds[12:]) and speeds[12:]
