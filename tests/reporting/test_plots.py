import json
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.reporting import fonts, plots
from a3c.reporting.runs import Run, group_seeds


def written_run(name, scores, **config):
    folder = Path("logs", name)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"env": "Cost$\\x$-v0"} | config))
    lines = [
        json.dumps(
            {"kind": kind, "steps": steps, "seconds": steps, "episodes": steps, field: score}
        )
        for steps, score in scores
        for kind, field in (("train", "train_reward"), ("test", "reward_mean"))
    ]
    (folder / "metrics.jsonl").write_text("\n".join(lines) + '\n{"kind": "te')
    return Run(folder)


def test_seeds_become_a_mean_with_a_band():
    runs = [written_run(f"s{seed}", [(0, 0), (10, 10 * seed)], seed=seed) for seed in (1, 3)]
    runs.append(written_run("_other", [(0, 0), (10, 5)], seed=1, lr=0.1))
    axes = plots.draw_rewards(runs).axes[0]
    labels = [entry.get_text().strip("\u200b") for entry in axes.figure.legends[0].get_texts()]
    assert labels[:2] == ["s1, s3", "_other"]
    assert axes.lines[0].get_ydata()[-1] == 20
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == 30


@pytest.mark.parametrize(("last", "band"), [(40, (29, 40)), (20, None)])
def test_nothing_is_drawn_where_a_seed_was_not_measured(last, band):
    tests = [[(9, 1), (last, 2)], [(17, 3), (50, 4)], [(29, 5), (60, 6)]]
    runs = [written_run(f"s{seed}", points, seed=seed) for seed, points in enumerate(tests)]
    axes = plots.draw_rewards(runs).axes[0]
    paths = [x.vertices[:, 0] for area in axes.collections for x in area.get_paths()]
    assert [(x.min(), x.max()) for x in paths if len(x)] == [band] * bool(band)
    drawn = {point for line in axes.lines for point in zip(*line.get_data(), strict=True)}
    assert {y for x, y in drawn if x < 17} == {1} and {y for x, y in drawn if x > 50} == {6}


def test_what_a_resumed_run_did_again_is_drawn_once():
    run = written_run("a", [(0, 0), (10, 1), (20, 2), (15, 3), (25, 4)])
    for kind, field in (("train", "train_reward"), ("test", "reward_mean")):
        assert plots.curve(run, kind, field, "steps")[1].tolist() == [0, 1, 3, 4]


def test_smoothing_keeps_a_straight_line():
    np.testing.assert_allclose(plots.smoothed(np.arange(10.0), 5), np.arange(10.0))
    assert plots.smoothed(np.array([0, 0, 3, 0, 0]), 3).tolist() == [0, 1, 1, 1, 0]


@pytest.mark.parametrize("flags", ["--x time", "--x episodes --smooth 3", "--diagnostics"])
def test_plots_of_a_killed_run(flags, cli):
    written_run("a", [(0, 0), (10, 1)])
    assert cli("plot", "a", *flags.split(), "--out", "new/a.svg")[0] == 0
    assert "<svg" in Path("new/a.svg").read_text()


def test_plot_and_compare_group_runs_alike():
    runs = [
        written_run(name, [(0, 0)], seed=seed, max_steps=limit, quiet=seed == 2)
        for name, seed, limit in (("a", 1, 9), ("b", 2, 9), ("longer", 3, 99), ("again", 1, 9))
    ]
    groups = [[run.name for run in group] for group in group_seeds(runs)]
    assert groups == [["a", "b"], ["longer"], ["again"]]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_label_in_any_script_is_drawn_or_gets_one_note(cli):
    written_run("迷宫", [(0, 0), (10, 1)])
    status, _, errors = cli("plot", "迷宫")
    assert (status, errors.count("\n")) == (0, int("<U+" in fonts.literal("迷宫")))
    # matplotlib ships a font with this character, though not its default one.
    written_run("⌒", [(0, 0), (10, 1)])
    assert cli("plot", "⌒") == (0, "Wrote rewards.png\n", "")


def test_plot_returns_a_figure_that_a_notebook_can_show():
    written_run("a", [(0, 0), (10, 1)])
    assert a3c.plot("a")._repr_png_().startswith(b"\x89PNG")
    assert [path.name for path in Path().iterdir()] == ["logs"]
