"""The user's function that sees each row, and its handle on the run."""

from collections.abc import Callable
from typing import Any

from a3c.errors import BadInput
from a3c.reporting.text import Row
from a3c.runtime.open_envs import EnvCall
from a3c.runtime.plan import Plan
from a3c.system import memory


class RunControl:
    """What a callback is given as `run`."""

    def __init__(self, plan: Plan, stop: Callable[[str], None], calls: list[EnvCall]) -> None:
        self.name = str(plan.settings.files.run_name)
        self.settings = plan.settings.to_plain()
        self._plan, self._stop, self._calls = plan, stop, calls

    def stop(self) -> None:
        """Ends the run as a limit would, with the stop reason "callback"."""
        self._stop("callback")

    def call_envs(self, method: str, *arguments: Any, **keywords: Any) -> None:
        """On every env of the run, between rollouts or tests, and on any that is built later."""
        envs = self._plan.envs
        if envs.task.atari or not envs.backend.keeps_info:
            raise BadInput(
                "call_envs needs Gymnasium's own envs; use backend='gymnasium', "
                "and for an Atari game a wrapper"
            )
        self._calls.append(EnvCall(method, memory.pack((arguments, keywords))[0]))


Callback = Callable[[Row, RunControl], object]
