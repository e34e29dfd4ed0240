from pathlib import Path

import pytest

import a3c
from a3c.planning.request import Request

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_yaml_as_rl_zoo_writes_it(encoding):
    text = "n_timesteps: !!float 1e5\r\nlr: 3e-4\r\nenv_kwargs: {g: 1e1, tag: é}\r\n"
    Path("a.yml").write_bytes(text.encode(encoding))
    expected = {"max_steps": 100_000, "lr": 3e-4, "env_kwargs": {"g": 10.0, "tag": "é"}}
    assert Request({}, "a.yml").common == expected


def test_words_and_dates_stay_text_and_a_bool_setting_takes_yes_and_no():
    keywords = "{country: NO, mode: on, start: 2020-01-05, lit: true}"
    Path("a.yml").write_text(f"seed: 010\nquiet: yes\nrecurrent: no\nenv_kwargs: {keywords}")
    assert Request({}, "a.yml").common == {
        **{"seed": 10, "quiet": True, "recurrent": False},
        "env_kwargs": {"country": "NO", "mode": "on", "start": "2020-01-05", "lit": True},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: !!python/object/apply:os.getcwd []", "not valid YAML: could not determine"),
        ("lr: 1\nlr: 2", r'duplicate key "lr".*line 2'),
        ("lr: [1", "line 1"),
        ("- lr", "one object of settings"),
        ("lr:0.1", "space after the colon"),
        ("lr: !!bool 0.1", "does not fit its place or its !!tag"),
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
