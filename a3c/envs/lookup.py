"""From what the user typed to something that builds one env."""

import contextlib
import dataclasses
import difflib
import importlib.util
import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from a3c import references
from a3c.envs import builtin  # noqa: F401  (registers its envs)
from a3c.envs.atari import atari_keywords
from a3c.errors import BadInput, describe, missing_extra

Env = gymnasium.Env[Any, Any]

_ROBOTICS = ("Fetch", "Hand", "Adroit", "PointMaze", "AntMaze", "Franka")
_SOLVED = {"pong": 18.0, "Pendulum": -250.0}  # where the env's registration does not say
_EXTRAS = {
    "gymnasium.envs.box2d": ("Box2D", "box2d"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
}


@dataclass(frozen=True)
class EnvSource:
    """Travels to every process, so all build the same env, wherever it was registered."""

    id: str
    kwargs: dict[str, Any]
    spec: EnvSpec | None = None
    factory: Callable[..., Env] | None = None
    atari: dict[str, Any] | None = None  # the emulator's keywords
    registrations: tuple[EnvSpec, ...] = ()  # the user's, which a factory may ask for by id

    @property
    def name(self) -> str:
        """The key of its presets."""
        if self.atari:
            return str(self.atari["game"])
        return self.spec.name if self.spec else re.sub(r".*[:.]|<[0-9a-f]{8}>|\W", "", self.id)

    @property
    def solved_score(self) -> float | None:
        score = _SOLVED.get(self.name, self.spec.reward_threshold if self.spec else None)
        return None if score is None else float(score)

    @property
    def entry_point(self) -> str:
        return str(self.spec.entry_point) if self.spec else ""

    def make(self, render: bool = False) -> Env:
        if self.spec is None:
            assert self.factory is not None
            for spec in self.registrations:
                gymnasium.registry.setdefault(spec.id, spec)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Overriding environment")
                env = self.factory(**self.kwargs)
            if render and env.render_mode is None:
                env.unwrapped.render_mode = "rgb_array"
            return env
        if ":" in self.id:
            references.import_module(self.id.partition(":")[0])
        if self.entry_point.startswith("gymnasium_robotics"):
            _register_robotics()
        kwargs: dict[str, Any] = self.kwargs | ({"render_mode": "rgb_array"} if render else {})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return gymnasium.make(self.spec, disable_env_checker=True, **kwargs)

    def make_checked(self, render: bool = False) -> Env:
        try:
            env = self.make(render)
        except Exception as error:
            fix = "correct the env or --env-kwargs"
            if render:
                fix = "to be watched, an env needs the render_mode 'rgb_array'"
            raise BadInput(f"cannot build {self.id} ({describe(error)}); {fix}") from error
        if not isinstance(env, gymnasium.Env):
            raise BadInput(f"{self.id} gave a {type(env).__name__}; it must give a gymnasium.Env")
        return env


def find_env(env: Any, kwargs: dict[str, Any], *, from_model: bool = False) -> EnvSource:
    """`from_model` says that the name comes from a file, which deserves less trust."""
    if callable(env):
        return EnvSource(
            references.name_of(env), kwargs, factory=env, registrations=_user_registrations()
        )
    module, _, env_id = env.rpartition(":")
    if module.endswith(".py"):
        raise BadInput(f"--env takes a module's name, not its file; try {module[:-3]}:{env_id}")
    if module and "<" not in env:
        references.import_module(module, announce=from_model)
    if env_id.startswith(_ROBOTICS) and env_id not in gymnasium.registry:
        if importlib.util.find_spec("gymnasium_robotics") is None:
            raise missing_extra(env_id, "robotics")
        _register_robotics()
    if keywords := atari_keywords(env_id):
        return EnvSource(env, kwargs, atari=keywords | kwargs)
    if spec := gymnasium.registry.get(env_id):
        return EnvSource(env, kwargs, spec=_portable(spec))
    if module and re.fullmatch(r"[\w.<>]+", env_id):
        factory = references.find(env, "env", announce=from_model)
        is_env_class = isinstance(factory, type) and issubclass(factory, gymnasium.Env)
        if from_model and kwargs and not is_env_class and "<" not in env:
            # A file that picks both a function and its arguments could run anything.
            raise BadInput(
                f"the model asks to call {env} with arguments; allow it with --env {env}"
            )
        return EnvSource(env, kwargs, factory=factory, registrations=_user_registrations())
    raise BadInput(f"unknown environment {env[:100]!r}; {_suggestion(env_id[:100])}")


def _user_registrations() -> tuple[EnvSpec, ...]:
    """Those that another process would not have made for itself."""
    builtin_homes = ("gymnasium.", "ale_py.", "a3c.")
    return tuple(
        _portable(spec)
        for spec in gymnasium.registry.values()
        if not str(spec.entry_point).startswith(builtin_homes)
    )


def _register_robotics() -> None:
    with contextlib.redirect_stderr(io.StringIO()):  # it prints a notice about other envs
        importlib.import_module("gymnasium_robotics")


def _portable(spec: EnvSpec) -> EnvSpec:
    if not isinstance(spec.entry_point, str):
        return spec
    for prefix, (module, extra) in _EXTRAS.items():
        if spec.entry_point.startswith(prefix) and importlib.util.find_spec(module) is None:
            raise missing_extra(spec.id, extra)
    if spec.entry_point.startswith("__main__:"):
        # Other processes have another __main__, so the class must travel by value.
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _suggestion(env_id: str) -> str:
    known = {name.lower(): name for name in gymnasium.registry}
    known |= {k.removeprefix("ale/"): name.removeprefix("ALE/") for k, name in known.items()}
    nearest = difflib.get_close_matches(env_id.lower(), known, n=1, cutoff=0.6)
    if nearest:
        return f"did you mean {known[nearest[0]]}?"
    return "give a Gymnasium id, or module:Id-v0 for an env that your module registers"
