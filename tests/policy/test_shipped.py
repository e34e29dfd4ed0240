"""The models in trained_models/pretrained."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import a3c
from a3c.models import library
from a3c.models.checkpoint import load_checkpoint

from support import OLDER_PONG

MODELS = sorted(library.SHIPPED.glob("*.pt"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_each_is_small_scored_listed_and_found_by_its_env(path, cli):
    model = load_checkpoint(path)
    assert path.stat().st_size < 4e6 and model.score["test_episodes"] == 100
    assert library.find_model(Path("trained_models"), "best.pt", model.settings.flat["env"]) == path
    assert f"{model.progress.steps:,}" in cli("models")[1]
    assert f"{model.progress.steps:,}" in (library.SHIPPED / "README.md").read_text()


@pytest.mark.slow
def test_a_game_plays_under_another_id_with_the_same_rules(cli):
    flags = "--num-episodes", 1, "--max-episode-length", 300, "--json"
    status, output, errors = cli("eval", "--env", "BreakoutDeterministic-v4", *flags)
    assert status == 0 and "Breakout-v5.pt" in errors
    assert json.loads(output)["mean"] >= 3 and "trained on ALE/Breakout-v5" in errors


@pytest.mark.parametrize("env", ["Pong-v0", "Pong-v4"])
def test_none_is_offered_for_a_frame_skip_that_it_never_saw(env, cli):
    status, _, errors = cli("eval", "--env", env)
    assert status == 2 and "use --env ALE/Pong-v5" in errors


@pytest.mark.parametrize("env", ["ALE/Pong-v5", "PongNoFrameskip-v0"])
def test_one_that_never_saw_sticky_actions_is_not_offered_for_them(env, cli):
    Path("trained_models/pretrained").mkdir(parents=True)
    shutil.copy(OLDER_PONG, "trained_models/pretrained")
    status, _, errors = cli("eval", "--env", env)
    assert status == 2 and "use --env PongNoFrameskip-v4" in errors


@pytest.mark.slow
def test_they_still_play_well():
    def mean(name, games, **options):
        return a3c.evaluate(library.SHIPPED / f"{name}.pt", games, workers=0, **options).mean

    assert mean("CartPole-v1", 4) == 500
    for game, least in {"Pong": 3, "Breakout": 8, "SpaceInvaders": 200, "MsPacman": 600}.items():
        without_sticky_actions = {"env": f"{game}NoFrameskip-v4", "max_episode_length": 500}
        assert mean(f"{game}-v5", 2, **without_sticky_actions) >= least


@pytest.mark.slow
def test_an_atari_model_of_an_earlier_release_still_plays_well():
    assert a3c.evaluate(OLDER_PONG, 1, workers=0, max_episode_length=500).mean >= 3


@pytest.mark.slow
def test_an_installed_package_has_them_where_they_are_looked_for(tmp_path):
    root, source, site = Path(a3c.__file__).parents[1], tmp_path / "source", tmp_path / "site"
    shutil.copytree(root / "a3c", source / "a3c", True, shutil.ignore_patterns("__pycache__"))
    shutil.copytree(library.SHIPPED, source / "trained_models/pretrained")
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(root / name, source)
    offline = "--no-deps", "--no-build-isolation", "--no-index", "--no-compile"
    install = sys.executable, "-m", "pip", "install", *offline, "--target", site, source
    subprocess.run(install, check=True)
    for path in MODELS:
        assert (site / "a3c/pretrained" / path.name).read_bytes() == path.read_bytes()


def test_python_lists_a_runs_model_before_them(train):
    result = train()
    own, *shipped = a3c.list_models()
    assert (own["model"].absolute(), own["score"]) == (
        result.best_model.absolute(),
        result.final_reward,
    )
    assert [row["model"] for row in shipped] == MODELS
