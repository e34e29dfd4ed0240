import pickle
import signal

import pytest

from a3c.errors import BadInput, Interrupted, TrainingFailed


@pytest.mark.parametrize(
    "error", [BadInput("why"), TrainingFailed("why"), Interrupted(), Interrupted(signal.SIGTERM)]
)
def test_an_error_reaches_the_parent_of_a_process_pool_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
