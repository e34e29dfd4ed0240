"""Training, scoring and deploying with several agents, as a user does."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from agent_envs import HigherWins, Messenger, Relay, Sidestep, always_low
from gymnasium import spaces

import a3c
from a3c.envs.batch import Duel, GameResult
from a3c.models.checkpoint import Progress
from a3c.shared.flat import Layout
from a3c.shared.pool import Pool
from a3c.tester.ladder import Ladder, duel_fields
from a3c.tester.ranking import Candidate

from harness.games import KuhnPoker, RockPaperScissors
from support import rows, same_weights, saved, summary

NOTHING = np.zeros(1, np.float32)


@pytest.mark.slow
def test_a_shared_policy_learns_roles_that_its_observations_hide(train):
    result = train(Sidestep, max_steps=5000)
    policy = a3c.load(result)
    assert [policy.act(NOTHING, agent=name)[0] for name in ("left", "right")] == [0, 1]
    assert policy.act(NOTHING)[0] in (0, 1)
    scores = a3c.evaluate(result, 4)
    assert scores.agents == {"left": 1, "right": 1} and scores.wins is None
    for agent, action in (("left", 0), ("right", 1)):
        graph = onnxruntime.InferenceSession(a3c.export(result, "a.onnx", agent=agent))
        assert graph.run(None, {"observation": NOTHING[None]})[0] == action
    with pytest.raises(a3c.BadInput, match="no agent 'up'; use one of left, right"):
        policy.act(NOTHING, agent="up")
    with pytest.raises(a3c.BadInput, match="do not compete"):
        a3c.evaluate(result, opponent="random")


@pytest.mark.slow
def test_agents_that_differ_get_a_policy_each_in_one_file(train):
    result = train(Messenger, algo="ppo", max_steps=12_000, envs_per_worker=8, num_steps=16)
    policy, graph = a3c.load(result), onnxruntime.InferenceSession(a3c.export(result, "a.onnx"))
    for cue in (0, 1):
        seen = np.array([1000 + cue], np.float32)
        word = policy.act(seen, agent="speaker")[0]
        move = policy.act(word, agent="mover")[0]
        assert move == pytest.approx(cue - 0.5, abs=0.25)
        inputs = {"speaker/observation": seen[None], "mover/observation": np.array([word])}
        exported = graph.run(["speaker/action", "mover/action"], inputs)
        assert exported[0] == word and exported[1][0] == pytest.approx(move, abs=1e-4)
    with pytest.raises(a3c.BadInput, match="several policies; name the agent, one of speaker"):
        policy.act(0)
    with pytest.raises(a3c.BadInput, match="gives no value"):
        policy.value(0, agent="mover")


@pytest.mark.slow
def test_self_play_is_scored_from_both_seats_against_any_opponent(train, cli):
    result = train(HigherWins, max_steps=6000, run_name="run", eval_episodes=8)
    last = rows(result.log_dir, "test")[-1]
    assert last["wins"] + last["draws"] == 1 and last["losses"] == 0 and "rating" in last
    assert "wins" in (result.log_dir / "test.log").read_text()
    assert summary(result.log_dir)["final_losses"] == 0

    flags = "--model", "run", "--greedy", "--json", "--opponent"
    scores = json.loads(cli("eval", *flags, "agent_envs:always_low")[1])
    assert (scores["wins"], scores["draws"], scores["losses"]) == (1, 0, 0)
    assert scores["agents"] == {"left": 1, "right": 1}
    assert a3c.evaluate(result, greedy=True, opponent=result.last_model).losses == 0
    assert 0 < a3c.evaluate(result, 100, opponent="past").wins < 1
    assert a3c.evaluate(always_low, env=HigherWins, opponent=result.best_model).losses > 0.5
    assert a3c.evaluate(
        lambda _, agent: int(agent == "left"), env=HigherWins, opponent=always_low
    ).agents == {"left": 1, "right": 0}
    with pytest.raises(a3c.BadInput, match=r"agent 'right' at step 0 .* returned 7"):
        a3c.evaluate(result, opponent=lambda _: 7)
    with pytest.raises(a3c.BadInput, match="cannot play agent 'left'"):
        a3c.evaluate(result, opponent=train(KuhnPoker).best_model)


@pytest.mark.slow
def test_the_pool_is_saved_and_resumed_and_a_run_repeats(train):
    settings = {
        "max_steps": 6000,
        "eval_greedy": True,
        "num_steps": 64,
        "eval_opponent": "agent_envs:always_low",
    }
    first, second = (train(HigherWins, run_name=name, **settings) for name in "ab")
    assert same_weights(first.last_model, second.last_model) and first.final_reward == 1
    before = saved(first.last_model)["pool"]
    a3c.train(resume="a", max_steps="+5000")
    after = saved(first.last_model)["pool"]
    assert len(before["steps"]) == 2 and after["steps"][:-1] == before["steps"]
    assert all(x[:2].equal(before["weights"][name]) for name, x in after["weights"].items())
    assert saved(first.best_model)["pool"] is None


def test_the_pool_is_bounded_and_spans_the_run():
    layout = Layout(torch.nn.Linear(1, 1))
    pool = Pool(layout, 10)
    for steps in range(0, 10**7, 10**4):
        pool.add_if_due(torch.full((layout.size,), float(steps)), steps)
    held = pool.state_dict()
    assert held["weights"]["bias"].flatten().tolist() == held["steps"]
    assert len(held["steps"]) == 10 and max(np.diff([*held["steps"], 10**7])) < 2.5e6


def test_a_new_model_is_best_unless_it_clearly_loses_to_the_best():
    layout, ladder = Layout(torch.nn.Linear(1, 1)), Ladder(by_success=False)
    pool = Pool(layout, 2)
    pool.set_best(torch.zeros(layout.size), 0, rating=100)

    def tested(first_side, second_side):
        sides = enumerate((first_side, second_side))
        duels = [Duel(GameResult({}, home, (x,)), 0, True) for home, leads in sides for x in leads]
        ladder.add(new := Candidate(Progress(), torch.zeros(1), duel_fields(duels, pool)))
        return ladder.best is new, new.score["rating"]

    assert tested([1] * 50, [-1] * 50) == (True, 100)  # whoever starts wins
    assert tested([-1] * 2, [-1] * 2)[0]  # too few games to tell
    assert tested([1, -1] * 25, [-1] * 50) == (False, pytest.approx(100 - 191, abs=5))


@pytest.mark.slow
def test_metrics_wrappers_curricula_and_videos_work(train, tmp_path):
    def raise_level(row, run):
        run.call_envs("set_level", 4)

    settings = {"competitive": False, "recurrent": True, "frame_stack": 2, "env_threads": 2}
    result = train(Relay, callback=raise_level, max_steps=1000, **settings)
    scores = a3c.evaluate(result, video=tmp_path / "game.gif", show_policy=True)
    assert scores.info == {"moves": pytest.approx(10 / 3), "level": 4} and scores.lengths == [10]
    assert (tmp_path / "game.gif").stat().st_size

    wrapped = train(HigherWins, wrapper='agent_envs:Doubled {"factor": 3}')
    assert set(a3c.evaluate(wrapped, opponent=always_low).returns) == {0, 3}


@pytest.mark.slow
@pytest.mark.parametrize("env", [Messenger, KuhnPoker])
def test_the_compiled_path_takes_every_function(train, env, capfd):
    train(env, compile=True, max_steps=1000, hidden_size=8, layers=1, whiten=False)
    assert "Warning" not in capfd.readouterr().err


@pytest.mark.slow
def test_impala_trains_with_actors_and_a_tester_in_processes(train):
    result = train(HigherWins, algo="impala", workers=2, max_steps=8000)
    assert a3c.evaluate(result, greedy=True, opponent=always_low).wins == 1
    assert len(saved(result.last_model)["pool"]["steps"]) == 2


def test_the_benchmarks_exploitability_is_exact():
    assert RockPaperScissors.exploitability(lambda *_: np.array([0.25, 0.5, 0.25])) == 0
    assert RockPaperScissors.exploitability(lambda *_: np.ones(3) / 3) == pytest.approx(1 / 3)
    assert KuhnPoker.exploitability(lambda *_: np.ones(2) / 2) == pytest.approx(11 / 24)
    bets = [
        [0, 1 / 3, 0, 0],
        [0, 0, 1 / 3, 1 / 3],
        [0, 1, 1, 1],
    ]  # an equilibrium, by card and turn
    equilibrium = KuhnPoker.exploitability(lambda x, _: [None, bets[x[0]][x[1]]])
    assert equilibrium == pytest.approx(0, abs=1e-12)


class Lookout(Messenger):
    """The speaker sees its cue as the brightness of an image."""

    def observation_space(self, agent):
        image = spaces.Box(0, 255, (16, 16, 1), np.uint8)
        return image if agent == "speaker" else super().observation_space(agent)

    def reset(self, seed=None, options=None):
        return self._shown(*super().reset(seed, options))

    def step(self, actions):
        return self._shown(*super().step(actions))

    def _shown(self, seen, *rest):
        image = np.full((16, 16, 1), 100 * (seen["speaker"][0] - 1000), np.uint8)
        return seen | {"speaker": image}, *rest


@pytest.mark.slow
def test_one_agent_may_see_an_image_and_another_a_vector(train):
    result = train(Lookout, max_steps=600, envs_per_worker=4, eval_episodes=0)
    means = [x for name, x in saved(result.last_model)["weights"].items() if "image0.mean" in name]
    assert len(means) == 1 and 20 < means[0].mean() < 80  # the mover's blank rows would halve it


@pytest.mark.slow
def test_runs_of_a_registered_game_are_compared_against_one_opponent(train):
    settings = {"max_steps": 100, "eval_episodes": 2, "eval_opponent": "past"}
    table = a3c.compare(
        train("classic/tictactoe_v3", **settings), num_episodes=6, baseline="random"
    )
    assert len(table) == 2 and "The final scores are against random." in table.notes
    assert not any("cannot be rebuilt" in note for note in table.notes)
    with pytest.raises(a3c.BadInput, match="past differs from trial to trial"):
        a3c.tune("t", trials=2, env=HigherWins, **settings)
