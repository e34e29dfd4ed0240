import itertools
import json
import warnings
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from minari.data_collector import EpisodeBuffer
from sim_envs import Bonus

import a3c
from a3c import system
from a3c.envs.spaces.observations import MASK
from a3c.experience.demonstration_files import read_arrays
from a3c.policy.network import as_tensors

from support import plan_for
from toy_envs import AnySpaces

DOORS = "mask_envs:Doors"
SEEN = spaces.Dict(a=spaces.Box(0, 1, (2, 2)), b=spaces.Tuple([spaces.Discrete(3, start=4)]))
MIXED = spaces.Tuple([spaces.Box(2, 6, (2,)), spaces.MultiDiscrete([2, 3], start=[1, -1])])


def loaded(env, path="demos.npz", algo="bc", **settings):
    return plan_for(env, algo=algo, demonstrations=path, **settings).share()[1].demonstrations


def expert_dataset(path="demos.npz", **changes):
    """As Stable-Baselines wrote it for CartPole: two episodes, and actions in a column."""
    arrays = {
        "obs": np.linspace(-1, 1, 4 * 512).reshape(512, 4),
        "actions": np.arange(512)[:, None] % 2,
        "rewards": np.ones(512),
        "episode_starts": np.isin(np.arange(512), [0, 12]),
        "episode_returns": np.array([12.0, 500]),
    } | changes
    np.savez(path, **{name: x for name, x in arrays.items() if x is not None})
    return arrays


def test_an_expert_dataset_is_read():
    arrays, shown = expert_dataset(), loaded("CartPole-v1", frame_stack=2)
    seen, actions = shown.take(np.arange(512))
    np.testing.assert_allclose(seen["observation"][:, 4:], arrays["obs"], atol=1e-6)
    np.testing.assert_allclose(seen["observation"][11:14, :4], arrays["obs"][[10, 12, 12]], 1e-6)
    assert np.array_equal(actions, arrays["actions"])


def test_an_early_end_is_not_guessed_to_be_a_termination():
    def terminated(**settings):
        return loaded("CartPole-v1", algo="gail", **settings).terminated.nonzero()[0].tolist()

    expert_dataset()
    with pytest.raises(a3c.BadInput, match="whether its 1 episodes that end at no time limit"):
        terminated()
    assert terminated(assume="terminated") == [11] and terminated(assume="truncated") == []
    expert_dataset(truncations=np.arange(512) == 11)
    assert terminated() == [511]
    expert_dataset(episode_starts=np.arange(512) % 256 == 0)
    assert terminated(max_episode_length=256) == []


def test_missing_masks_are_not_guessed():
    a3c.record(lambda _, mask: mask.argmax(), DOORS, "demos.npz", 3)
    np.savez("demos.npz", **{k: x for k, x in np.load("demos.npz").items() if k != "action_masks"})
    with pytest.raises(a3c.BadInput, match="the env has action masks, but"):
        loaded(DOORS)
    assert loaded(DOORS, assume="all-legal").take(np.arange(18))[0][MASK].all()


def test_a_recording_is_refused_for_another_env_or_skip_rate():
    rescaled = (wrappers.RescaleAction, {"min_action": -1, "max_action": 1})
    own = {"env_kwargs": {"g": 2}, "skip_rate": 2, "wrapper": [rescaled]}
    a3c.record(lambda _: [0.5], "Pendulum-v1", "demos.npz", 1, max_episode_length=12, **own)
    assert len(loaded("Pendulum-v1", **own | {"wrapper": [rescaled, Bonus]})) == 12
    wider = [(wrappers.RescaleAction, {"min_action": -1, "max_action": 3})]
    for change, message in [
        ({"skip_rate": 4}, "the skip rate is 2, not 4"),
        ({"env_kwargs": {}}, "g is 2, not 10"),
        ({"wrapper": []}, "the wrappers are RescaleAction, not none"),
        ({"wrapper": wider}, "RescaleAction's max_action is 1, not 3"),
    ]:
        with pytest.raises(a3c.BadInput, match=f"there {message}"):
            loaded("Pendulum-v1", **own | change)
        assert len(loaded("Pendulum-v1", **own | change, assume="same-env")) == 12
    expert_dataset()
    with pytest.raises(a3c.BadInput, match="the skip rate is 1, not 4"):
        loaded("CartPole-v1", skip_rate=4)


@pytest.mark.slow
def test_pickled_starts_are_read_rightly_or_refused():
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(300):
        parts = [random.choice([-1.0, 1, 2], random.integers(1, 5)) for _ in range(3)]
        rewards, returns = np.concatenate(parts), [x.sum() for x in parts]
        splits = [
            [0, *edges]
            for edges in itertools.combinations(range(1, len(rewards)), 2)
            if [x.sum() for x in np.split(rewards, edges)] == returns
        ]
        pickled = np.zeros(len(rewards), object)
        np.savez("a.npz", episode_starts=pickled, rewards=rewards, episode_returns=returns)
        outcomes.add(len(splits) == 1)
        if len(splits) == 1:
            assert read_arrays("a.npz")["episode_starts"].nonzero()[0].tolist() == splits[0]
        else:
            with pytest.raises(a3c.BadInput, match="never unpickled"):
                read_arrays("a.npz")
    assert outcomes == {True, False}


def test_pickled_starts_are_worked_out_from_the_returns():
    """As Stable-Baselines wrote them from a VecEnv, whose rewards are float32."""
    starts = np.array([True, *(np.arange(1, 511)[:, None] == 12), Trap()], object)
    rewards = np.random.default_rng(0).normal(size=(512, 1)).astype(np.float32)
    returns = np.float64([sum(part, 0.0)[0] for part in np.split(rewards, [12])])
    expert_dataset(episode_starts=starts, rewards=rewards, episode_returns=returns)
    assert loaded("CartPole-v1").starts.nonzero()[0].tolist() == [0, 12]

    sparse = np.isin(np.arange(512), [5, 511]) * 1.0
    for rewards, returns in [(sparse, [1, 1]), (np.ones(512), [12, 499]), (np.ones(512), [600])]:
        expert_dataset(episode_starts=starts, rewards=rewards, episode_returns=returns)
        with pytest.raises(a3c.BadInput, match="never unpickled; if you trust the file"):
            loaded("CartPole-v1")
    assert not Path("unpickled").exists()


def at_step_7(value, shape=(512, 4)):
    array = np.zeros(shape)
    array[7] = value
    return array


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"obs": at_step_7(np.nan)}, "'obs' holds NaN or infinity at step 7"),
        ({"obs": np.zeros((512, 5))}, r"'obs' has the shape \(512, 5\), not \(512, 4\)"),
        ({"obs": np.array(["0.png"] * 512)}, "names of images"),
        ({"obs": np.array([Trap()] * 512)}, "never unpickled"),
        ({"actions": at_step_7(2, 512)}, "'actions' is outside its space at step 7"),
        ({"actions": at_step_7(0.5, 512)}, "'actions' is outside its space at step 7"),
        ({"actions": np.zeros(511)}, "'actions' has the shape"),
        ({"episode_starts": at_step_7(2, 512)}, "neither true nor false at step 7"),
        ({"episode_starts": None}, "'episode_starts' is missing"),
        ({"episode_starts": np.zeros(0)}, "holds 0 steps"),
    ],
)
def test_unfit_data_is_refused_by_name_before_a_run_is_made(changes, message, train):
    expert_dataset(**changes)
    with pytest.raises(a3c.BadInput, match=message):
        train(algo="bc", demonstrations="demos.npz")
    assert [x.name for x in Path().iterdir()] == ["demos.npz"]


def test_other_faults_are_named(monkeypatch, train):
    Path("cut.npz").write_bytes(b"PK\x03\x04 and no more")
    expert_dataset(obs=np.zeros((512, 3)), actions=at_step_7(2.1, (512, 1)))
    for path, message in [
        ("cut.npz", "cannot read the demonstrations in cut.npz"),
        ("absent", "no file or local Minari dataset absent"),
        ("demos.npz", "outside its bounds at step 7"),
        (None, "BC needs --demonstrations"),
    ]:
        with pytest.raises(a3c.BadInput, match=message):
            loaded("Pendulum-v1", path)
    plan = plan_for("Pendulum-v1", algo="bc", demonstrations="demos.npz")
    monkeypatch.setattr(system, "usable_memory", lambda: 1000)
    with pytest.raises(a3c.BadInput, match=r"demonstrations in demos\.npz need about"):
        plan.share()


def test_a_function_is_recorded_with_its_masks():
    def highest(observation, mask, info, env):
        assert mask.tolist() == info["action_mask"].tolist() == env.mask().tolist()
        return mask.nonzero()[0].max()

    assert a3c.record(highest, DOORS, "demos.npz", 3).returns == [6, 6, 6]
    seen, actions = loaded(DOORS).take(np.arange(18))
    assert actions.ravel().tolist() == [row.nonzero()[0].max() for row in seen[MASK]]
    assert not seen[MASK].all()

    arrays = dict(np.load("demos.npz"))
    arrays["action_masks"][5] = False
    np.savez("demos.npz", **arrays)
    with pytest.raises(a3c.BadInput, match="forbids the action taken at step 5"):
        loaded(DOORS)
    with pytest.raises(a3c.BadInput, match="cannot read actions from"):
        a3c.record(lambda _: None, gymnasium.make("CartPole-v1"), "other.npz")


@pytest.mark.parametrize(
    ("env", "loose", "proper", "wrong"),
    [
        ("CartPole-v1", np.True_, 1, 0.5),
        ("CartPole-v1", [1.0], 1, 2),
        ("MountainCarContinuous-v0", 50, np.float32([1]), np.nan),
    ],
)
def test_the_env_gets_the_action_that_is_recorded(env, loose, proper, wrong):
    def play(action):
        return a3c.record(lambda _: action, env, "demos", 1, max_episode_length=5).returns

    assert play(proper) == play(loose)
    assert np.array_equal(np.load("demos")["actions"], [proper] * 5)
    with pytest.raises(a3c.BadInput, match=f"the policy returned {wrong}"):
        play(wrong)


def test_recording_replaces_no_other_kind_of_file():
    Path("depot.py").write_text("precious")
    with pytest.raises(a3c.BadInput, match=r"not into depot\.py"):
        a3c.record(lambda _: 0, "CartPole-v1", "depot.py")
    assert Path("depot.py").read_text() == "precious"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observations", "settings"),
    [(SEEN, {}), (spaces.Box(0, 255, (3, 40, 40), np.uint8), {"frame_size": (20, 20)})],
)
def test_a_models_recording_reads_back_as_it_played(observations, settings, train):
    def env():
        return AnySpaces(observations, MIXED)

    model = train(env, lr=0.02, hidden_size=8, **settings).last_model
    a3c.evaluate(model, 3, record="played", workers=0)
    shown, network = loaded(env, "played", **settings), a3c.load(model).network
    seen, actions = shown.take(np.arange(len(shown)))
    again = network.act(as_tensors(seen), network.initial_state(15), True)[0]
    np.testing.assert_allclose(actions[:, 2:], again[:, 2:].detach().clamp(-1, 1), atol=1e-4)
    assert np.array_equal(actions[:, :2], again[:, :2].detach())
    assert shown.starts.nonzero()[0].tolist() == [0, 5, 10] and not shown.terminated.any()


@pytest.mark.slow
def test_eval_records_the_games_that_it_scores(train, cli):
    model = train().best_model
    score = "eval", "--model", model, "-ne", 4, "--json"
    returns = json.loads(cli(*score, "--record", "new/demos.npz", "-w", 2)[1])["returns"]
    assert np.load("new/demos.npz")["episode_returns"].tolist() == returns
    assert len(loaded("CartPole-v1", "new/demos.npz")) == sum(returns)
    assert cli(*score, "--record", model)[0] == 2 and a3c.load(model)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_local_minari_dataset_by_id_or_folder(data_format, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    episode = EpisodeBuffer(
        observations={"a": np.full((7, 2, 2), 0.5, np.float32), "b": (4 + np.arange(7) % 3,)},
        actions=(np.full((6, 2), 5, np.float32), np.tile([2, -1], (6, 1))),
        rewards=[1.0] * 6,
        terminations=[False] * 5 + [True],
        truncations=[False] * 6,
    )
    declared = {"observation_space": SEEN, "action_space": MIXED, "data_format": data_format}
    minari.create_dataset_from_buffers("own/test-v0", [episode] * 2, **declared)
    for path in ("own/test-v0", "store/own/test-v0"):
        shown = loaded(lambda: AnySpaces(SEEN, MIXED), path)
        seen, actions = shown.take(np.arange(12))
        assert seen["b.0"].argmax(1).tolist() == [0, 1, 2] * 4
        assert actions.tolist() == [[1, 0, 0.5, 0.5]] * 12
        assert shown.terminated.nonzero()[0].tolist() == [5, 11]

    metadata = Path("store/own/test-v0/data/metadata.json")
    metadata.write_text(json.dumps({"env_spec": json.dumps({"entry_point": "os:abort"})}))
    with pytest.raises(a3c.BadInput, match="does not state its spaces"):
        loaded("CartPole-v1", "own/test-v0")


@pytest.fixture
def minari_dataset(monkeypatch, tmp_path):
    """Saves episodes with these observations as the dataset own/test-v0."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))

    def save(observations, action, **options):
        episodes = [
            EpisodeBuffer(
                observations=seen,
                actions=np.array([action] * (steps := len(seen) - 1)),
                rewards=[0.0] * steps,
                terminations=[False] * (steps - 1) + [True],
                truncations=[False] * steps,
            )
            for seen in observations
        ]
        with warnings.catch_warnings(action="ignore"):
            minari.create_dataset_from_buffers("own/test-v0", episodes, **options)
        return "own/test-v0"

    return save


def test_a_minari_dataset_of_another_env_is_refused(minari_dataset):
    env = wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1", g=2))
    path = minari_dataset([np.zeros((13, 3), np.float32)], np.float32([0]), env=env)
    assert len(loaded("Pendulum-v1", path, env_kwargs={"g": 2.0})) == 12
    assert len(loaded(lambda: gymnasium.make("Pendulum-v1", g=2), path)) == 12
    for other, message in [
        ("Pendulum-v1", "g is 2, not 10"),
        (lambda: gymnasium.make("Pendulum-v1"), "g is 2, not 10"),
        (lambda: wrappers.ClipAction(gymnasium.make("Pendulum-v1", g=2)), "none, not ClipAction"),
        ("MountainCarContinuous-v0", "the env is Pendulum-v1, not MountainCarContinuous-v0"),
    ]:
        with pytest.raises(a3c.BadInput, match=message):
            loaded(other, path)
    with pytest.raises(a3c.BadInput, match="the skip rate is 1, not 4"):
        loaded("Pendulum-v1", path, env_kwargs={"g": 2}, skip_rate=4)


@pytest.mark.parametrize("jpeg", [True, False])
def test_minari_images_are_exact_or_named_as_jpeg(jpeg, minari_dataset, capsys):
    images = np.zeros((3, 32, 32, 3), np.uint8)
    images[:, 9, 9, 0] = 255
    declared = {"observation_space": spaces.Box(0, 255, (32, 32, 3), np.uint8)}
    declared |= {"action_space": spaces.Discrete(2), "jpeg_encoding": jpeg}
    is_exact = np.array_equal(
        read_arrays(minari_dataset([images], 0, **declared))["obs"], images[1:]
    )
    assert ("jpeg_encoding=False" in capsys.readouterr().err) == jpeg != is_exact


@pytest.mark.parametrize("data_format", ["arrow", "parquet"])
def test_a_long_minari_episode_stays_whole(data_format, minari_dataset):
    episodes = [np.arange(steps + 1, dtype=np.float32)[:, None] for steps in (40_000, 20)]
    declared = {"observation_space": spaces.Box(0, 1e5, (1,)), "action_space": spaces.Discrete(2)}
    path = minari_dataset(episodes, 1, data_format=data_format, **declared)
    arrays = read_arrays(path)
    assert arrays["obs"].ravel().tolist() == [*range(40_000), *range(20)]
    assert arrays["episode_starts"].nonzero()[0].tolist() == [0, 40_000]
    assert arrays["terminations"].nonzero()[0].tolist() == [39_999, 40_019]

    metadata = Path("store", path, "data/metadata.json")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"total_episodes": 1}))
    with pytest.raises(a3c.BadInput, match="states 40,020 steps but holds 40,000"):
        read_arrays(path)


def test_normalised_observations_are_refused_since_the_run_sees_raw_ones(minari_dataset):
    env = wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))
    path = minari_dataset([np.zeros((13, 3), np.float32)], np.float32([0]), env=env)
    with pytest.raises(a3c.BadInput, match="the wrappers are NormalizeObservation, not none"):
        loaded("Pendulum-v1", path, wrapper=wrappers.NormalizeObservation)
