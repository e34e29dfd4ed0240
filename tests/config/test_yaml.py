from pathlib import Path

import pytest

import a3c
from a3c.planning.request import Request

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_rl_zoo_writes_it(encoding):
    text = "n_timesteps: !!float 1e5\r\nlearning_rate: 3e-4\r\nenv_kwargs: {g: 1e1, tag: é}\r\n"
    Path("a.yml").write_bytes(text.encode(encoding))
    expected = {"max_steps": 100_000, "lr": 3e-4, "env_kwargs": {"g": 10.0, "tag": "é"}}
    assert Request({}, "a.yml").common == expected


def test_dates_and_leading_zeros_are_read_as_typed():
    Path("a.yml").write_text("seed: 010\nrun_name: 007\nenv_kwargs: {start: 2020-01-05, n: 0}")
    expected = {"seed": 10, "run_name": "007", "env_kwargs": {"start": "2020-01-05", "n": 0}}
    assert Request({}, "a.yml").common == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: !!python/object/apply:os.getcwd []", "not valid YAML: could not determine"),
        ("lr: 1\nlr: 2", "'lr' is set twice"),
        ("lr: [1", "line 1"),
        ("- lr", "one object of settings"),
        ("lr:0.1", "space after the colon"),
        ("lr: !!bool 0.1", "does not fit its !!tag"),
        ("max_time: 2:00", "'2:00': expected a time"),
        ("lr: &a [*a]", "not valid YAML"),
        (BOMB, "aliases make it too large"),
    ],
    ids=range(9),
)
def test_bad_yaml_is_named(text, message):
    Path("a.yaml").write_text(text)
    with pytest.raises(a3c.BadInput, match=message):
        Request({}, "a.yaml")
