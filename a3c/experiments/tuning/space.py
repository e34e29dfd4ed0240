"""The search space: the user's, or a range around each of the algorithm's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from a3c.config.options import Options
from a3c.config.parsing import parse_settings
from a3c.errors import BadInput
from a3c.experiments.labels import shown
from a3c.experiments.launch.request import Flags
from a3c.planning.checks import tunable_settings
from a3c.runtime.plan import Plan

# By default, a setting is searched from default / factor to default * factor.
_FACTORS = {
    **{"lr": 10, "gamma": 5, "gae_lambda": 3, "entropy_coef": 10},
    **{"num_steps": 4, "epochs": 2, "clip_range": 2},
    **{"batch_size": 2, "polyak": 4, "n_step": 3, "action_noise": 3, "temperature": 5},
    "delta_std": 4,
}
_HORIZONS = ("gamma", "gae_lambda")  # the factor applies to their distance from 1
_ZERO_RANGE = 0.01  # the width of the range around a default of 0, which no factor can widen


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool

    def __str__(self) -> str:
        return f"{shown(self.low)}:{shown(self.high)}{':log' * self.log}"

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    def nearest(self, value: Any) -> Any:
        """The point of this dimension that is nearest to `value`, or None if there is none."""
        return None if value is None else min(max(value, self.low), self.high)

    def suggest(self, trial: Any, name: str) -> Any:
        whole = isinstance(self.low, int)
        sample = trial.suggest_int if whole else trial.suggest_float
        value = sample(name, self.low, self.high, log=self.log)
        return value if whole else self.nearest(float(f"{value:.4g}"))


@dataclass(frozen=True)
class Choices:
    by_text: dict[str, Any]  # keyed by text, since a study stores only plain values

    def __str__(self) -> str:
        return ",".join(self.by_text)

    @property
    def extremes(self) -> list[Any]:
        return list(self.by_text.values())

    def nearest(self, value: Any) -> Any:
        return text if (text := shown(value)) in self.by_text else None

    def suggest(self, trial: Any, name: str) -> Any:
        return self.by_text[trial.suggest_categorical(name, list(self.by_text))]


Space = dict[str, Range | Choices]


def draw(space: Space, trial: Any) -> Flags:
    return {name: dimension.suggest(trial, name) for name, dimension in space.items()}


def read_space(search: Mapping[str, Any], plan: Plan, options: Options) -> Space:
    """Each value is "LOW:HIGH[:log]", a tuple of the same, or a list of choices."""
    space: Space = {}
    for key, given in search.items():
        if isinstance(given, str):
            given = tuple(given.split(":"))
        if not isinstance(given, list | tuple) or len(given) < 2:
            raise BadInput(f"--search {key} takes LOW:HIGH, LOW:HIGH:log or choices such as A,B")
        items = given[:2] if isinstance(given, tuple) else given
        parsed = [parse_settings({key: item}, "--search: ", options) for item in items]
        (name,) = parsed[0]
        if name not in tunable_settings(plan):
            raise BadInput(
                f"{name} is not among the settings that shape how {plan.algorithm.__name__} "
                "learns here; drop it from --search, or vary it with a3c sweep"
            )
        if name in space:
            raise BadInput(f"--search has {name} twice; keep one")
        found = [x[name] for x in parsed]
        if isinstance(given, tuple):
            space[name] = _range(name, found, given[2:])
        else:
            space[name] = Choices({shown(value): value for value in found})
    return space


def _range(name: str, ends: list[Any], scale: tuple[Any, ...]) -> Range:
    low, high = ends
    if any(type(end) not in (int, float) for end in ends):
        raise BadInput(f"{name} has no range; give --search its choices, such as {name}=A,B")
    if scale not in ((), ("log",)):
        raise BadInput(f"only :log may follow the range of {name}; write {name}=LOW:HIGH:log")
    if low >= high:
        raise BadInput(f"the range {low:g}:{high:g} of {name} is empty; put the lower end first")
    if scale and low <= 0:
        raise BadInput(f"a log range cannot start at {low:g}; start {name} above 0, or drop :log")
    return Range(low, high, bool(scale))


def default_space(plan: Plan, options: Options, given: Flags) -> Space:
    """Ranges around the presets, for the settings that the user did not give."""
    names = set(tunable_settings(plan)) - set(given) - set(plan.origins["asked"])
    if plan.replay:  # the length of a rollout then matters little
        names.discard("num_steps")
    space: Space = {}
    for name in filter(names.__contains__, _FACTORS):
        default = plan.settings.flat[name]
        low, high = sorted(_valid(x, default, options[name].parse) for x in _around(name, default))
        if low < high:
            space[name] = Range(low, high, low > 0 and name not in _HORIZONS)
    return space


def _around(name: str, default: float) -> tuple[float, float]:
    factor = _FACTORS[name]
    if name in _HORIZONS:
        gap = 1 - default or _ZERO_RANGE
        return 1 - gap * factor, max(1 - gap / factor, default)
    return (default / factor, default * factor) if default else (0, _ZERO_RANGE)


def _valid(end: float, default: float, parse: Any) -> Any:
    """The rounded end of a range, or the default if the setting does not allow that value."""
    try:
        return parse(round(end) if isinstance(default, int) else f"{end:.4g}")
    except ValueError:
        return default
