import pickle
import signal
from functools import partial

import pytest

import a3c
from a3c.errors import BadInput, Interrupted, TrainingFailed
from a3c.messages import with_keywords


@pytest.mark.parametrize(
    "error", [BadInput("why"), TrainingFailed("why"), Interrupted(), Interrupted(signal.SIGTERM)]
)
def test_an_error_reaches_the_parent_of_a_process_pool_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--her needs a goal env; drop --her.", "`her` needs a goal env; drop `her`."),
        ("use --workers 1 --envs-per-worker 1.", "use workers=1, envs_per_worker=1."),
        ("give --algo ppo or --max-steps 2k", 'give algo="ppo" or max_steps="2k"'),
        ("use --action-mask info to obey it", 'use action_mask="info" to obey it'),
        ("or --autoreset-mode disabled", 'or autoreset_mode="disabled"'),
        ("(--whiten false), --crop 34 194", "(whiten=False), crop=(34, 194)"),
        ("allow it with --env my.sim:make", 'allow it with env="my.sim:make"'),
        ("the env's --lr is '--lr', isn't it", "the env's `lr` is '--lr', isn't it"),
        ("cannot read runs/--lr or a--b; run 'a3c plot --x time'",) * 2,
    ],
)
def test_flags_become_keywords(flags, keywords):
    assert with_keywords(flags) == keywords


def test_python_calls_name_keywords_and_commands_name_flags(cli):
    for call in (a3c.train, partial(a3c.sweep, "s"), partial(a3c.tune, "t", trials=1)):
        with pytest.raises(BadInput, match="`max_steps` is 'many'"):
            call(env="CartPole-v1", max_steps="many")
    with pytest.raises(BadInput, match="`max_episode_length` is 0"):
        a3c.evaluate("model.pt", max_episode_length=0)
    assert "--max-steps is 'many'" in cli("train", "--max-steps", "many")[2]


def test_the_api_is_listed_and_can_go_to_a_process_pool():
    assert {"train", "evaluate", "load", "Policy", "losses"} <= set(dir(a3c))
    assert "importlib" not in dir(a3c) and all(hasattr(a3c, name) for name in dir(a3c))
    assert pickle.loads(pickle.dumps(a3c.train)) is a3c.train
