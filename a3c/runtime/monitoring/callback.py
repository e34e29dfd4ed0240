"""The callback of `a3c.train`, which sees each log row and can control the run."""

from collections.abc import Callable
from typing import Any

from a3c.envs.curriculum import EnvCall
from a3c.errors import BadInput
from a3c.reporting.text import Row
from a3c.runtime.plan import Plan


class RunControl:
    """The second argument of a callback: `callback(row, run)`.

    Attributes:
        name: the run's name.
        settings: every setting in force, as in config.json.
    """

    def __init__(self, plan: Plan, stop: Callable[[str], None], calls: list[EnvCall]) -> None:
        self.name = str(plan.settings.files.run_name)
        self.settings = plan.settings.to_plain()
        self._plan, self._stop, self._calls = plan, stop, calls

    def stop(self) -> None:
        """End the run as a limit would, with the stop reason "callback"."""
        self._stop("callback")

    def call_envs(self, method: str, *arguments: Any, **keywords: Any) -> None:
        """Call `env.method(*arguments, **keywords)` on every training and evaluation env.

        The call is made between rollouts or evaluations, and also on any env that is built later.
        The run's models keep it, so resuming, loading or scoring them makes it again.
        """
        if not self._plan.envs.takes_calls:
            raise BadInput(
                "call_envs needs Gymnasium's own envs; use backend='gymnasium', "
                "and for an Atari game a wrapper"
            )
        self._calls.append(EnvCall.of(method, arguments, keywords))


Callback = Callable[[Row, RunControl], object]
