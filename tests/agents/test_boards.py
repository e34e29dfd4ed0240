"""Finding a game's board, and the layers that read it."""

import numpy as np
import onnxruntime
import pytest
import torch
from agent_envs import Placing
from gymnasium import spaces

import a3c
from a3c.envs.spaces.boards import places, with_boards
from a3c.envs.spaces.descriptions import describe_space
from a3c.envs.spaces.observations import ObservationCodec
from a3c.envs.summary import describe_inputs
from a3c.envs.task import Task
from a3c.policy.boards import BoardFeatures, BoardHead, cells_of_actions

from support import plan_for

ENCODINGS = {
    "planes": (spaces.Box(0, 1, (5, 6, 2), np.int8), 2),
    "planes first": (spaces.Box(0, 1, (2, 5, 6), np.int8), 2),
    "more planes than rows": (spaces.Box(0, 1, (5, 6, 8), np.int8), 8),
    "no channel axis": (spaces.Box(-1, 1, (5, 6), np.int8), 1),
    "signed floats": (spaces.Box(-1, 1, (5, 6, 1), np.float32), 1),
    "bits": (spaces.MultiBinary((5, 6)), 1),
    "kinds of piece": (spaces.MultiDiscrete(np.full((5, 6), 3)), 3),
}


def codec_for(space, moves):
    return ObservationCodec(with_boards(describe_space(space), moves, "auto"))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_piece_changes_only_its_own_cell_of_the_board(encoding):
    space, channels = ENCODINGS[encoding]
    codec, boards = codec_for(space, 30), np.zeros((2, *space.shape), space.dtype)
    boards[(1, slice(None), 3, 4) if encoding == "planes first" else (1, 3, 4)] = 1
    arrays = codec.empty(2)
    for row, board in enumerate(boards):
        codec.encode(board, arrays, row)
    empty, played = arrays["observation"][:, places(codec.leaves[0])]
    assert played.shape == (5, 6, channels)
    assert np.argwhere((played != empty).any(2)).tolist() == [[3, 4]]


@pytest.mark.parametrize(("shape", "moves"), [((5, 6), None), ((5, 6), 6), ((2, 6), 12)])
def test_a_table_of_floats_is_no_board_without_a_move_for_each_cell(shape, moves):
    assert "board" not in codec_for(spaces.Box(-1, 1, shape), moves).leaves[0].description


@pytest.mark.parametrize(
    ("shape", "moves", "board"), [((7, 7, 3), 4, (7, 7, 3)), ((6, 7), 7, (6, 7, 1))]
)
def test_a_move_for_each_column_finds_a_board_but_never_turns_it(shape, moves, board):
    assert places(codec_for(spaces.Box(0, 2, shape, np.int8), moves).leaves[0]).shape == board


def test_a_run_says_how_it_reads_the_board():
    plan = plan_for(Placing)
    assert "  The observation is a board of 5x6 with 3 channels" in describe_inputs(plan.envs)
    assert {"board-convolution", "board-head", "random-openings"} <= {x.name for x in plan.rules}


@pytest.mark.slow
def test_a_board_of_discrete_values_trains_and_exports(train):
    result, board = train(Placing, max_steps=300, eval_episodes=0), np.eye(5, 6, dtype=np.int64)
    graph = onnxruntime.InferenceSession(a3c.export(result.last_model, "a.onnx", greedy=True))
    action, _ = a3c.load(result.last_model).act(board, greedy=True)
    assert graph.run(None, {"observation": board[None]})[0] == action


@pytest.mark.parametrize("layout", ["channels-last", "channels-first"])
def test_a_boards_features_are_a_convolution(layout):
    board = torch.rand(3, 2, 6, 7)
    own = board if layout == "channels-first" else board.permute(0, 2, 3, 1)
    space = {"kind": "box", "shape": list(own.shape[1:]), "dtype": "float32", "board": layout}
    features = BoardFeatures(ObservationCodec(space), 5)
    layer = features.filters[0]
    maps = torch.conv2d(board, layer.weight.view(5, 2, 4, 4), layer.bias).relu().permute(0, 2, 3, 1)
    torch.testing.assert_close(features(own.flatten(1))[:, 85:], maps.flatten(1))


def test_a_boards_head_moves_its_scores_with_the_pieces():
    space = {"kind": "box", "shape": [6, 7, 2], "dtype": "float32", "board": "channels-last"}
    task = Task(space, describe_space(spaces.Discrete(7), bounds=True))
    head, boards = BoardHead(*cells_of_actions(task), 8), torch.zeros(2, 6, 7, 2)
    boards[0, 5, 2, 0] = boards[1, 5, 3, 0] = 1
    logits = head({"observation": boards.flatten(1)}, torch.zeros(2, 7))
    assert logits[0, :6].std() > 0 and logits[0, 6] == 0  # the last column is out of reach
    torch.testing.assert_close(logits[0, :6], logits[1, 1:])


@pytest.mark.parametrize(("guess", "passing"), [(0, 30), (1, 0)])
def test_a_pass_may_be_the_last_action_or_the_first(guess, passing):
    space = {"kind": "box", "shape": [5, 6], "dtype": "float32", "board": "channels-last"}
    _, table = cells_of_actions(Task(space, describe_space(spaces.Discrete(31), bounds=True)))
    assert table[:, guess].argmax(1).tolist() == [x for x in range(31) if x != passing]
