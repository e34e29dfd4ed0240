"""Resolving --env, which is an id, `module:name` or a function, to an `EnvSource`."""

import contextlib
import dataclasses
import difflib
import importlib.metadata
import importlib.util
import inspect
import io
import re
import warnings
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from a3c import references, system
from a3c.config.keywords import decode_keywords
from a3c.config.settings import EnvSettings
from a3c.envs import builtin, zoo  # noqa: F401  (builtin registers its envs)
from a3c.envs.atari.game import atari_keywords
from a3c.envs.wrappers import Wrapper, own_copy
from a3c.errors import BadInput, describe, import_extra, missing_extra

Env = gymnasium.Env[Any, Any]

_ROBOTICS = ("Fetch", "Hand", "Adroit", "PointMaze", "AntMaze", "Franka")
# The package that registers each family of ids.
_PACKAGES = {"minigrid": "minigrid", "babyai": "minigrid", "minatar": "minatar"}
_VECTOR_SIZE = 16  # of an id that has only a vector env, unless --env-kwargs sets num_envs
_SOLVED = {"pong": 18.0, "Pendulum": -250.0}  # where the env's registration does not say
# By entry point: the module that the env needs, and the extra that installs it.
_EXTRAS = {
    "gymnasium.envs.box2d": ("Box2D", "box2d"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
}


@dataclass(frozen=True)
class EnvSource:
    """A recipe for one instance of the env: either a Gymnasium `spec` or a `factory`.

    It is pickled to every process, so all build the same env, wherever it was registered.
    """

    id: str
    kwargs: dict[str, Any]
    spec: EnvSpec | None = None
    factory: Callable[..., Env] | None = None
    atari: dict[str, Any] | None = None  # the emulator's keywords
    registrations: tuple[EnvSpec, ...] = ()  # the registry, since a factory may call gymnasium.make
    wrappers: tuple[Wrapper, ...] = ()

    @property
    def name(self) -> str:
        """The env's name without its module or version, under which presets are listed."""
        if self.atari:
            return str(self.atari["game"])
        return self.spec.name if self.spec else re.sub(r".*[:./]|<[0-9a-f]{8}>|\W", "", self.id)

    @property
    def solved_score(self) -> float | None:
        score = _SOLVED.get(self.name, self.spec.reward_threshold if self.spec else None)
        return None if score is None else float(score)

    @property
    def entry_point(self) -> str:
        return str(self.spec.entry_point) if self.spec else ""

    def make(self, render: bool = False, index: int = 0) -> Env:
        """Build the env, which may be a vector env, inside the wrappers given by --wrapper.

        Args:
            render: Whether it must be able to render to an RGB array.
            index: Passed as `env_index`, if the env has that parameter.
        """
        # catch_warnings would not be thread-safe.
        warnings.filterwarnings("ignore", ".*(Overriding environment|environment .* out of date)")
        env = self._make_unwrapped(render, index)
        for wrapper in self.wrappers:
            env = wrapper(env)
        return env

    def _make_unwrapped(self, render: bool, index: int) -> Env:
        if self.spec is None:
            assert self.factory is not None
            gymnasium.registry.update({spec.id: spec for spec in self.registrations})
            env = self.factory(**self._keywords(self.factory, index))
            if render and getattr(env, "render_mode", None) is None:
                env.unwrapped.render_mode = "rgb_array"
            return env
        if ":" in self.id:
            references.import_module(self.id.partition(":")[0])
        if self.entry_point.startswith("gymnasium_robotics"):
            _register_robotics(self.id)
        entry = self.spec.entry_point or self.spec.vector_entry_point
        kwargs = self._keywords(load_env_creator(entry) if isinstance(entry, str) else entry, index)
        kwargs |= {"render_mode": "rgb_array"} if render else {}
        if not self.spec.entry_point:
            kwargs.setdefault("num_envs", _VECTOR_SIZE)
            return cast(Env, gymnasium.make_vec(self.spec, **kwargs))
        return gymnasium.make(self.spec, disable_env_checker=True, **kwargs)

    def _keywords(self, creator: Any, index: int) -> dict[str, Any]:
        keywords: dict[str, Any] = own_copy(self.kwargs)
        with contextlib.suppress(TypeError, ValueError):  # a builtin has no signature
            if "env_index" in inspect.signature(creator).parameters:
                keywords["env_index"] = system.first_env_index() + index
        return keywords

    def make_checked(self, render: bool = False, index: int = 0) -> Env:
        """As `make`, but any failure becomes a `BadInput` that names a fix."""
        try:
            env = self.make(render, index)
        except BadInput:
            raise
        except SystemExit as error:
            raise references.exited(f"building {self.id}") from error
        except Exception as error:
            fix = "correct the env or --env-kwargs"
            if render:
                fix = "to be watched, an env needs the render_mode 'rgb_array'"
            raise BadInput(f"cannot build {self.id} ({describe(error)}); {fix}") from error
        if not (isinstance(env, gymnasium.Env | VectorEnv) or zoo.has_agents(env)):
            raise BadInput(
                f"{self.id} gave a {type(env).__name__}; it must give a gymnasium.Env, or "
                "PettingZoo's AECEnv or ParallelEnv"
            )
        return env


def find_source(settings: EnvSettings, given: Container[str] | None = None) -> EnvSource:
    """Find the env and the wrappers that the settings name.

    Args:
        settings: The env's settings.
        given: The names of those that the user gave. The others come from a model file, which may
            not call arbitrary functions. None means that the user gave them all.
    """
    own_env, own_wrappers = (given is None or name in given for name in ("env", "wrapper"))
    if "env_index" in settings.env_kwargs:
        raise BadInput("each instance is given its own env_index; drop it from --env-kwargs")
    kwargs = decode_keywords(settings.env_kwargs, "--env-kwargs")
    source = find_env(settings.env, kwargs, from_model=not own_env)
    wrappers = tuple(Wrapper.find(text, from_model=not own_wrappers) for text in settings.wrapper)
    if source.atari and wrappers:  # wrappers need a Gymnasium env, so the game runs as one
        spec = source.spec or gymnasium.spec("ALE/Pong-v5")  # every keyword is replaced
        spec = dataclasses.replace(spec, id=source.id.rpartition(":")[2], kwargs=source.atari)
        return EnvSource(source.id, {}, spec, wrappers=wrappers)
    return dataclasses.replace(source, wrappers=wrappers)


def find_env(env: Any, kwargs: dict[str, Any], *, from_model: bool = False) -> EnvSource:
    """Find an env without wrappers. `from_model` means that the name is from a model file."""
    if callable(env):
        return _from_factory(references.name_of(env), kwargs, env)
    module, _, env_id = env.rpartition(":")
    if module.endswith(".py"):
        raise BadInput(f"--env takes a module's name, not its file; try {module[:-3]}:{env_id}")
    if module and "<" not in env:
        references.import_module(module, announce=from_model)
    if env_id.startswith(_ROBOTICS) and env_id not in gymnasium.registry:
        _register_robotics(env_id)
    if env_id not in gymnasium.registry:
        _register_installed(env_id)
    spec = gymnasium.registry.get(env_id)
    if keywords := atari_keywords(env_id):
        return EnvSource(env, kwargs, spec, atari=keywords | kwargs)
    if spec:
        for prefix, (needed, extra) in _EXTRAS.items():
            if str(spec.entry_point).startswith(prefix) and not importlib.util.find_spec(needed):
                raise missing_extra(spec.id, extra)
        return EnvSource(env, kwargs, _by_value(spec))
    if factory := zoo.find_registered(env_id):
        return _from_factory(env, kwargs, factory)
    if module and re.fullmatch(r"[\w.<>]+", env_id):
        factory = references.find(env, "env", announce=from_model)
        classes = gymnasium.Env, VectorEnv, *zoo.env_classes()
        is_env_class = isinstance(factory, type) and issubclass(factory, classes)
        if from_model and kwargs and not is_env_class and "<" not in env:
            # A file that picks both a function and its arguments could run anything.
            raise BadInput(
                f"{env} is a function that the model names, and it is called with arguments only "
                f"if you name it too; allow it with --env {env}"
            )
        return _from_factory(env, kwargs, factory)
    raise BadInput(f"unknown environment {env[:100]!r}; {_suggestion(env_id[:100])}")


def _from_factory(name: str, kwargs: dict[str, Any], factory: Callable[..., Env]) -> EnvSource:
    # Keep every registration, since the user may have replaced even one of Gymnasium's own.
    registrations = tuple(map(_by_value, gymnasium.registry.values()))
    return EnvSource(name, kwargs, factory=factory, registrations=registrations)


def _register_installed(env_id: str) -> None:
    """Let the package that an id is named after register its envs, as MiniGrid and MinAtar do."""
    family = re.split("[-/]", env_id)[0].lower()
    for entry in importlib.metadata.entry_points(group="gymnasium.envs"):
        if entry.name.lower() == family and callable(register := entry.load()):
            register()
    if package := _PACKAGES.get(family):
        import_extra(package, env_id, package)


def _register_robotics(env_id: str) -> None:
    with contextlib.redirect_stderr(io.StringIO()):  # it prints a notice about other envs
        import_extra("gymnasium_robotics", env_id, "robotics")


def _by_value(spec: EnvSpec) -> EnvSpec:
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        # Other processes have another __main__, so the class must be pickled by value.
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _suggestion(env_id: str) -> str:
    known = {name.lower(): name for name in (*gymnasium.registry, *zoo.registered_ids())}
    known |= {k.removeprefix("ale/"): name.removeprefix("ALE/") for k, name in known.items()}
    nearest = difflib.get_close_matches(env_id.lower(), known, n=1, cutoff=0.6)
    if nearest:
        return f"did you mean {known[nearest[0]]}?"
    return "give a Gymnasium id, or module:Id-v0 for an env that your module registers"
