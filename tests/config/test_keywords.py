"""Keywords of envs and wrappers keep their types, in every process and file."""

import collections
import datetime
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from settings_envs import Colour, Paid, Tips

import a3c
from a3c.config import keywords
from a3c.planning.request import Request

from support import saved

DAYS = pd.date_range("2024-01-01", periods=3, name="day")
TABLE = pd.DataFrame({"price": np.float32([1, math.nan, 3]), "shop": list("abc"), 7: 1}, DAYS)
VALUES = [
    {7: (2, [3, {(1, 2): None}]), "7": {1, 2}},
    [math.inf, 1j, b"\0", range(3), frozenset("ab"), Path("a/b"), Colour.RED],
    [datetime.date(2024, 1, 5), datetime.datetime(2024, 1, 5, 6), datetime.timedelta(hours=30)],
    collections.OrderedDict(b=1, a=2),
    [np.float64(0.1), np.int8(3), np.bool_(True), np.dtype("uint8"), np.float32],
    np.arange(6, dtype="int16").reshape(2, 3),
    np.array(["é", "b"]),
    TABLE,
    TABLE["price"],
    pd.DataFrame({"size": pd.Categorical(["s", "l"])}),
]


@pytest.fixture
def forget(monkeypatch):
    """Makes this process know as little as another one."""
    return lambda: monkeypatch.setattr(keywords, "_remembered", {})


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_a_value_survives_json(value, forget):
    data = json.loads(json.dumps(keywords.encode(value), allow_nan=False))
    forget()
    back = keywords.decode(data)
    assert keywords.encode(data) == data and type(back) is type(value)
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(back, value, check_freq=False)
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(back, value, check_freq=False)
    else:
        assert back == value if isinstance(value, list | dict) else repr(back) == repr(value)
        assert list(map(type, back)) == list(map(type, value))


@pytest.mark.parametrize(
    "data",
    [
        {"__a3c__": "enum.Enum", "value": ["os:mkdir", "made"]},
        {"__a3c__": "os:mkdir", "value": "made"},
        {"__a3c__": "numpy.ndarray", "value": "AAAA"},
        {"__a3c__": "tuple"},
    ],
)
def test_damaged_data_is_refused_and_calls_nothing(data):
    with pytest.raises(a3c.BadInput, match="the keyword 'x'"):
        keywords.decode_keywords({"x": data}, "a test")
    assert not Path("made").exists()


@pytest.mark.slow
def test_types_reach_evaluation_resuming_and_a_copied_config(train, forget):
    given = {"prices": {7: 1}, "stall": (2, 3)}
    tips = [(Tips, {"by_action": {0: 2, 1: 2}})]
    run = train(Paid, env_kwargs=given | {"wage": np.full(4, 0.5)}, wrapper=tips)
    forget()
    for score in (
        lambda: run.best_reward,
        lambda: a3c.evaluate(run.best_model, 2).mean,
        lambda: train(None, resume=run.run_name, max_steps=300).best_reward,
        lambda: a3c.train(config=run.log_dir / "config.json").best_reward,
    ):
        assert score() == 5 * (2 + 2) and Paid.received == given


def test_large_data_is_in_the_model_and_not_in_config_json(train, forget):
    run = train(Paid, env_kwargs={"wage": np.full(100_000, 1e-5)})
    assert (run.log_dir / "config.json").stat().st_size < 20_000
    forget()
    with pytest.raises(a3c.BadInput, match=r"'wage' in .* was a numpy\.ndarray"):
        a3c.train(config=run.log_dir / "config.json")
    assert a3c.evaluate(run.best_model, 1).mean == pytest.approx(5)


@pytest.mark.slow
def test_any_object_reaches_workers_and_is_asked_for_again(train, forget):
    given = {"wage": collections.deque([1, 2]), "length": 4}
    run = train(Paid, env_kwargs=given, workers=1)
    assert run.best_reward == a3c.evaluate(run.best_model, 1).mean == 12
    assert saved(run.best_model)["settings"]["env_kwargs"]["wage"]["__a3c__"] == "object"
    forget()
    with pytest.raises(a3c.BadInput, match=r"'wage' in .* pass it again from Python"):
        a3c.evaluate(run.best_model, 1)
    assert a3c.evaluate(run.best_model, 1, env_kwargs={"wage": 2}).mean == 8


@pytest.mark.slow
def test_a_flag_changes_one_keyword_of_the_file_and_of_the_saved_run(train):
    Path("a.toml").write_text("env_kwargs = {length = 8, wage = 2}")
    run = train(Paid, config="a.toml", env_kwargs={"wage": 3}, run_name="a")
    assert run.best_reward == 24
    for start in ({"resume": "a", "max_steps": 300}, {"load": run.best_model}):
        assert train(None, env_kwargs={"wage": 4}, **start).best_reward == 32


def test_the_keywords_of_another_env_are_replaced():
    Path("a.toml").write_text('env = "FrozenLake-v1"\nenv_kwargs = {is_slippery = false}')
    request = Request({"env": "Pendulum-v1", "env_kwargs": {"g": 2}}, "a.toml")
    assert request.common["env_kwargs"] == {"g": 2}
