import json
import random
import re
from pathlib import Path

import pytest

from a3c import BadInput
from a3c.algorithms import ALGORITHMS
from a3c.algorithms.lookup import built_in, find_algorithm, options_for
from a3c.algorithms.presets import COMMON
from a3c.cli.flag_help import default_in
from a3c.cli.train import build_parser, read_flags
from a3c.compat.settings import read_crop
from a3c.config.parsing import parse_settings
from a3c.config.settings import Settings
from a3c.config.values import shown
from a3c.planning.checks import tunable_settings
from a3c.planning.request import Request

from support import ROOT, plan_for

OPTIONS = options_for(find_algorithm("a3c"))


def parse(table):
    return parse_settings(table, "", OPTIONS)


def from_flags(line):
    return parse(read_flags(line.split(), "a3c"))


def read_settings(path):
    return Request({}, path).choices(OPTIONS).given


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--max-steps 2e6", {"max_steps": 2_000_000}),
        ("--max-steps 1.1M", {"max_steps": 1_100_000}),
        ("--max_steps=2_000_000", {"max_steps": 2_000_000}),
        ("--max-time 90", {"max_time": 90}),
        ("--max-time 10m", {"max_time": 600}),
        ("--max-time 2h", {"max_time": 7200}),
        ("--target-reward -1e2", {"target_reward": -100}),
        ("--target-reward none", {"target_reward": None}),
        ("--crop none", {"crop": None}),
        ("--shared-optimizer False", {"shared_optimizer": False}),
        ("--her --algo SAC", {"her": "future", "algo": "sac"}),
    ],
)
def test_flag_spellings(line, expected):
    assert from_flags(line) == expected


def test_every_short_flag_of_rl_a3c_pytorch():
    line = (
        "-ev Pong-v0 -w 3 -l 0.1 -g 0.9 -t 0.8 -ec 0.02 -vc 0.4 -s 7 -ns 20 -mel 99 -so False "
        "-o RMSprop -a -ld -sm -lmd a -smd b -lg c -gp 0 1 --skip-rate 3 -hs 32 -tl -evc d -dss 4 8"
    )
    assert from_flags(line) == {
        **{"env": "Pong-v0", "workers": 3, "lr": 0.1, "gamma": 0.9, "gae_lambda": 0.8, "seed": 7},
        **{"entropy_coef": 0.02, "value_coef": 0.4, "num_steps": 20, "max_episode_length": 99},
        **{"shared_optimizer": False, "optimizer": "rmsprop", "amsgrad": True, "load": True},
        **{"save_max": True, "load_model_dir": "a", "save_model_dir": "b", "log_dir": "c"},
        **{"gpu_ids": (0, 1), "skip_rate": 3, "hidden_size": 32, "tensorboard_logger": True},
        **{"env_config": "d", "distributed_step_size": (4, 8)},
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("lr", x) for x in (-1, "nan", "inf", True, "fast", None, [1], 10**400)],
        *[("run_name", x) for x in ("../up", "/root", "a/b", ".", "pretrained", "a\x1b[2J")],
        ("gamma", 1.5),
        ("workers", 1.5),
        ("max_time", "0s"),
        ("env_kwargs", "[1]"),
        ("frame_size", [40]),
        ("env", "Cart\nPole"),
    ],
)
def test_bad_values_name_their_flag(name, value):
    with pytest.raises(BadInput, match=name.replace("_", "-")):
        parse({name: value})


def test_any_value_is_refused_or_survives_config_json():
    chance = random.Random(0)
    atoms = [
        0,
        1,
        -1,
        0.5,
        40,
        1e30,
        True,
        None,
        "",
        "none",
        "2M",
        "3s",
        "ppo",
        "é",
        "{}",
        {"a": 1},
    ]
    accepted = 0
    for _ in range(5000):
        value = chance.choice([chance.choice(atoms), chance.choices(atoms, k=chance.randrange(3))])
        try:
            parsed = parse({chance.choice(list(OPTIONS)): value})
        except BadInput:
            continue
        accepted += 1
        assert parse(json.loads(json.dumps(parsed, allow_nan=False))) == parsed
    assert accepted > 300


def test_defaults_pass_their_own_checks():
    defaults = {name: option.default for name, option in OPTIONS.items()}
    assert parse(defaults) == defaults


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_preset_table_is_valid(algo):
    algorithm = find_algorithm(algo)
    levels = {
        "default",
        "continuous",
        "image",
        "grid",
        "atari",
        "goal",
        "set",
        "agents",
        "competitive",
        "board",
        "recurrent",
        "env",
        "model",
    }
    assert "default" in algorithm.presets
    for name, table in (*COMMON.items(), *algorithm.presets.items()):
        assert name.partition(".")[0] in levels
        assert parse(table).keys() == table.keys()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.toml", b'max_steps = 1e6\nalgo = "ppo"\n'),
        ("a.toml", b'\xef\xbb\xbfmax-steps = "1M"\r\nAlgo = "PPO"\r\n'),
        ("a.json", b'\xef\xbb\xbf{"max-steps": 1e6,\r\n"algo": "Ppo"}'),
        ("a.JSON", b'{"max_steps": "1_000_000", "algo": "ppo"}'),
    ],
)
def test_config_files_as_people_save_them(name, content):
    Path(name).write_bytes(content)
    assert read_settings(name) == {"max_steps": 10**6, "algo": "ppo"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"gama = 0.9", "did you mean 'gamma'"),
        (b"max-steps = 1\nmax_steps = 2", "set twice"),
        (b'{"lr": 1, "lr": 2}', "set twice"),
        (b"lr = = 1", "not valid TOML"),
        (b"\xff\xc0\x80 = 1", "UTF-8"),
        ("lr = 1".encode("utf-16"), "save it as UTF-8"),
        pytest.param(b'{"a":' * 50_000, "not valid JSON", id="deep"),
        pytest.param(b"#" * (2**20 + 1), "over 1 MiB", id="large"),
        (b'{"Default": {"crop1": 34, "crop2": 34}}', "--env-config"),
    ],
)
def test_bad_config_files(content, message):
    Path("a.toml").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        read_settings("a.toml")


def test_damaged_config_files_never_crash():
    chance, original = random.Random(1), b'lr = 0.001\nalgo = "ppo"\ngpu_ids = [-1]\n'
    outcomes = set()
    for _ in range(500):
        content = bytearray(original)
        content[chance.randrange(len(content))] = chance.randrange(256)
        Path("a.toml").write_bytes(content)
        try:
            outcomes.add(type(Settings(**read_settings("a.toml"))))
        except BadInput:
            outcomes.add(BadInput)
    assert outcomes == {Settings, BadInput}


def test_crops_of_rl_a3c_pytorch():
    crops = {"Default": {"crop1": 34, "crop2": 34}, "Seaquest": {"crop1": 30, "crop2": 10}}
    Path("config.json").write_text(json.dumps(crops))
    assert read_crop("config.json", "SeaquestNoFrameskip-v4") == (30, 170)
    assert read_crop("config.json", "Pong-v0") == (34, 194)


def test_other_trainers_names_mean_what_the_docs_say():
    table = (ROOT / "docs/stable-baselines3.md").read_text("utf-8").split("| Theirs | Ours |")[1]
    listed = {}
    for row in table.split("\n\n")[0].splitlines()[2:]:
        *theirs, ours = re.findall(r"`(\w+)`", row)
        listed |= dict.fromkeys(theirs, ours)
    aliases = {alias: name for name, option in OPTIONS.items() for alias in option.aliases}
    assert aliases == listed
    line = "--total-timesteps 1e4 --n-epochs 3"
    assert from_flags(line) == {"max_steps": 10**4, "epochs": 3}
    with pytest.raises(BadInput, match="set twice"):
        parse({"epochs": 1, "n_epochs": 2})


@pytest.mark.parametrize("name", ["my\xa0logs", "実験\u3000一", "a\u200cb"])
def test_a_folders_name_may_hold_any_space(name, train):
    assert train(log_dir=name).log_dir.parent == Path(name)


@pytest.mark.parametrize("algo", ["a3c", "ppo", "dqn"])
@pytest.mark.parametrize("env", ["CartPole-v1", "Breakout-v5"])
def test_the_defaults_in_the_help_are_those_that_a_run_gets(algo, env):
    plan = plan_for(env, algo=algo, backend="auto")
    for name in set(tunable_settings(plan)):
        usual, *exceptions = default_in(plan.algorithm, name).split("; ")
        by_kind = dict(x.split(" ", 1) for x in exceptions)
        stated = by_kind.get("Atari", by_kind.get("images", usual)) if plan.task.atari else usual
        assert stated in ("auto", "adaptive", shown(plan.settings.flat[name])), name


def test_the_main_help_fits_two_screens_and_no_preset_changes_its_defaults(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert build_parser("a3c train").format_help().count("\n") <= 48
    for name in (name for name, option in OPTIONS.items() if option.essential):
        assert {default_in(x, name) for x in built_in().values()} == {shown(OPTIONS[name].default)}
