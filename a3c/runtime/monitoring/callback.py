"""The callback of `a3c.train`, which sees each log row and can control the run."""

from collections.abc import Callable
from typing import Any

from a3c.errors import BadInput
from a3c.reporting.text import Row
from a3c.runtime.open_envs import EnvCall
from a3c.runtime.plan import Plan
from a3c.system import memory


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
        """
        envs = self._plan.envs
        if envs.task.atari or not envs.backend.keeps_info:
            raise BadInput(
                "call_envs needs Gymnasium's own envs; use backend='gymnasium', "
                "and for an Atari game a wrapper"
            )
        self._calls.append(EnvCall(method, memory.pack((arguments, keywords))[0]))


Callback = Callable[[Row, RunControl], object]
