"""What an experiment is asked for, checked before any process starts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c import references, system
from a3c.algorithms.lookup import find_algorithm, options_for
from a3c.algorithms.presets import merged
from a3c.config import values
from a3c.config.options import Options, flag
from a3c.config.settings import AlgorithmSettings, Settings
from a3c.errors import BadInput
from a3c.experiments.labels import INCIDENTAL
from a3c.planning import resources
from a3c.planning.planner import make_plan
from a3c.planning.request import Request
from a3c.runtime.plan import Plan

Flags = dict[str, Any]

MAX_RUNS = 1000
TESTS_IN_A_RUN = 20
# Each limit, with the schedule that divides it and the field of a row that counts towards it.
LIMITS = {
    "max_steps": ("eval_every_steps", "steps"),
    "max_episodes": ("eval_every_episodes", "episodes"),
    "max_time": ("eval_interval", "seconds"),
}
TARGETS = ("target_reward", "target_success")


@dataclass(frozen=True)
class Setting:
    """One way to train, for any number of seeds."""

    flags: Flags
    plan: Plan

    @classmethod
    def checked(cls, flags: Flags) -> "Setting":
        """Unless the flags say otherwise: one process, and tests that are evenly spaced."""
        flags = {"workers": 0} | flags
        limit = next((name for name in LIMITS if flags.get(name)), None)
        has_target = Settings(**flags).limits.has_target
        # The tester's own schedule notices a target sooner than a grid would.
        has_schedule = has_target or any(x in flags for x, _ in LIMITS.values())
        if limit and not has_schedule and flags.get("eval_episodes") != 0:
            spacing = flags[limit] / TESTS_IN_A_RUN
            flags[LIMITS[limit][0]] = spacing if limit == "max_time" else max(int(spacing), 1)
        plan = make_plan(Request(flags))
        if not limit and not plan.settings.limits.has_target:
            raise BadInput("the runs would never end; give a limit, such as --max-steps 200k")
        return cls(flags, plan)

    @property
    def cores(self) -> int:
        return self.plan.workers + self.plan.topology.has_queue

    @property
    def memory(self) -> float:
        return sum(resources._memory_needs(self.plan).values())


def read_request(
    settings: Mapping[str, Any], config: str | Path | None, algos: list[Any]
) -> tuple[Flags, Options]:
    """The file's and the flags' settings as one table, and all that `algos` could take."""
    if system.launched_ranks() > 1:
        raise BadInput("an experiment starts its own processes; run it without mpiexec")
    if "resume" in settings:
        raise BadInput("drop --resume; the same command again finishes what is left")
    request, options = Request(settings, config), Options()
    for algo in algos or [request.common.get("algo", AlgorithmSettings().algo)]:
        options |= options_for(find_algorithm(algo))
    flags = merged(request.layers(options))
    if flags.pop("run_name", None):
        raise BadInput("an experiment names its runs itself; drop --run-name and use --name")
    return flags, options


def checked(name: str, value: Any, parse: values.Parser) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise BadInput(f"{flag(name)} is {repr(value)[:60]}: {error}") from None


def plain(value: Any) -> Any:
    """As JSON holds it, and the same in every process."""
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    if callable(value) or isinstance(value, str):  # each process gives a lambda another suffix
        return re.sub(r"<[0-9a-f]{8}>", "", references.name_of(value))
    return value


def recorded(flags: Flags) -> Flags:
    return {name: plain(value) for name, value in flags.items() if name not in INCIDENTAL}


def refuse_changes(name: str, old: Flags, new: Flags) -> None:
    """Results of other settings must not pass for those of this command."""
    for key in sorted(old.keys() | new.keys(), key=lambda key: key.startswith("eval")):
        if old.get(key) != new.get(key):
            was, now = (values.shown(x.get(key, "unset"))[:80] for x in (old, new))
            raise BadInput(
                f"{name} was begun with {flag(key)} {was}, not {now}; repeat that command, "
                "or choose another --name"
            )
