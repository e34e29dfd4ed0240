"""Reading and checking an experiment's settings before any process starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from a3c import system
from a3c.algorithms.lookup import find_algorithm, options_for
from a3c.config import values
from a3c.config.learning import AlgorithmSettings
from a3c.config.options import Options, flag
from a3c.config.settings import Settings
from a3c.errors import BadInput
from a3c.experiments.labels import label
from a3c.planning import resources
from a3c.planning.planner import make_plan
from a3c.planning.request import Request
from a3c.reporting.fingerprint import env_digest
from a3c.reporting.runs import learning_settings
from a3c.runtime.plan import Plan

Flags = dict[str, Any]

MAX_RUNS = 1000
TESTS_IN_A_RUN = 20
_SCORING_ENVS = 8  # at most, in each process that plays a final score of 30 episodes
# Each limit, with the test schedule in the same unit and the log field that it limits.
LIMITS = {
    "max_steps": ("eval_every_steps", "steps"),
    "max_episodes": ("eval_every_episodes", "episodes"),
    "max_time": ("eval_interval", "seconds"),
}
TARGETS = ("target_reward", "target_success")


@dataclass(frozen=True)
class Variant:
    """One combination of settings, to be trained on any number of seeds."""

    flags: Flags
    plan: Plan

    @classmethod
    def checked(cls, flags: Flags, is_remote: bool = False, /, **varied: Any) -> "Variant":
        """Plan a run, by default with one process and evenly spaced tests.

        Raises `BadInput`, naming the `varied` settings, if the run cannot work. One that
        `is_remote` is not checked against this machine.
        """
        if varied:
            try:
                return cls.checked(flags | varied, is_remote)
            except BadInput as error:
                raise BadInput(f"with {label(varied)}: {error}") from None
        flags = {"workers": 0} | flags
        # Adding 0 makes +N a plain N. Otherwise each resumed run would train N more.
        flags |= {name: flags[name] + 0 for name in LIMITS if flags.get(name)}
        limit = next((name for name in LIMITS if flags.get(name)), None)
        has_target = Settings(**flags).limits.has_target
        # The tester's own schedule notices a target sooner than a grid would.
        has_schedule = has_target or any(x in flags for x, _ in LIMITS.values())
        if limit and not has_schedule and flags.get("eval_episodes") != 0:
            spacing = flags[limit] / TESTS_IN_A_RUN
            flags[LIMITS[limit][0]] = spacing if limit == "max_time" else max(int(spacing), 1)
        plan = make_plan(Request(flags, is_remote=is_remote))
        if not limit and not plan.settings.limits.has_target:
            raise BadInput("the runs would never end; give a limit, such as --max-steps 200k")
        return cls(flags, plan)

    @property
    def cores(self) -> int:
        return self.plan.workers + self.plan.topology.has_queue

    @property
    def env_indices(self) -> int:
        """How many values of `env_index` a run uses: in training, in tests or for its score."""
        plan = self.plan
        beyond_testers = plan.envs_of(plan.testers or plan.workers, tester=True).first_index
        return max(beyond_testers, _SCORING_ENVS * plan.workers)

    @cached_property
    def setting(self) -> Flags:
        """The settings that affect learning and the task, as `Run.setting` will have them."""
        digest = env_digest(self.plan.envs.source)
        return learning_settings(self.plan.settings.to_plain()) | {"env_digest": digest}

    @property
    def memory(self) -> float:
        return sum(resources.memory_needs(self.plan).values())


def read_request(
    settings: Mapping[str, Any], config: str | Path | None, algos: list[Any]
) -> tuple[Flags, Options]:
    """Merge the config file and the flags. Also returns every option that the `algos` take."""
    if system.launched_ranks() > 1:
        raise BadInput("an experiment starts its own processes; run it without mpiexec")
    if "resume" in settings:
        raise BadInput("drop --resume; the same command again finishes what is left")
    request, options = Request(settings, config), Options()
    for algo in algos or [request.common.get("algo", AlgorithmSettings().algo)]:
        options |= options_for(find_algorithm(algo))
    flags = request.choices(options).asked
    if flags.pop("run_name", None):
        raise BadInput("an experiment names its runs itself; drop --run-name and use --name")
    return flags, options


def refuse_changes(name: str, old: Flags, new: Flags) -> None:
    """Raise `BadInput` if earlier results under this name have other settings."""
    for key in sorted(old.keys() | new.keys(), key=lambda key: key.startswith("eval")):
        if old.get(key) != new.get(key):
            was, now = (values.shown(x.get(key, "unset"))[:80] for x in (old, new))
            raise BadInput(
                f"{name} was begun with {flag(key)} {was}, not {now}; repeat that command, "
                "or choose another --name"
            )
