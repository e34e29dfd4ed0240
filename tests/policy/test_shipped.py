"""The models in trained_models/pretrained."""

import shutil
from pathlib import Path

import pytest

import a3c
from a3c.models import library
from a3c.models.checkpoint import load_checkpoint

MODELS = sorted(library.SHIPPED.glob("*.pt"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_each_is_small_scored_listed_and_found_by_its_env(path, cli):
    model = load_checkpoint(path)
    assert path.stat().st_size < 4e6 and model.score["test_episodes"] == 100
    assert library.find_model(Path("trained_models"), "best.pt", path.stem) == path
    assert f"{model.progress.steps:,}" in cli("models")[1]
    assert f"{model.progress.steps:,}" in (library.SHIPPED / "README.md").read_text()


def test_they_still_play_well():
    def mean(env, games, **options):
        return a3c.evaluate(library.SHIPPED / f"{env}.pt", games, workers=0, **options).mean

    assert mean("CartPole-v1", 4) == 500
    assert mean("PongNoFrameskip-v4", 1, max_episode_length=500) >= 3
    assert mean("BreakoutNoFrameskip-v4", 2, max_episode_length=500) >= 8
    assert mean("SpaceInvadersNoFrameskip-v4", 2, max_episode_length=500) >= 200
    assert mean("MsPacmanNoFrameskip-v4", 2, max_episode_length=500) >= 600


def test_an_installed_copy_says_how_to_get_them_and_then_finds_them(cli, monkeypatch):
    shipped = library.SHIPPED
    monkeypatch.setattr(library, "SHIPPED", Path("site-packages/trained_models/pretrained"))
    status, _, errors = cli("eval", "--env", "CartPole-v1")
    assert status == 2 and "copy trained_models/pretrained" in errors
    assert "copy trained_models/pretrained" in cli("models")[1]
    shutil.copytree(shipped, "trained_models/pretrained")
    assert "Mean reward 500" in cli("eval", "--env", "CartPole-v1", "-ne", 2)[1]
