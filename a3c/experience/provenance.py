"""Which env a file of demonstrations was recorded on, and whether that is the env of this run.

A file's account of its env is only compared. Nothing that it names is imported or built.
"""

import contextlib
import dataclasses
import inspect
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import load_env_creator

from a3c.envs.factory import EnvFactory
from a3c.envs.lookup import EnvSource

# Imitation reads no rewards, so only wrappers that change observations or actions matter.
_HARMLESS = {
    *("DataCollector", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "Monitor"),
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "HumanRendering"),
    *("ClipReward", "NormalizeReward", "TransformReward"),
}


class Provenance(NamedTuple):
    """An env as plain data."""

    id: str
    is_registered: bool  # else `id` names a factory, which may build any env
    kwargs: dict[str, Any]
    wrappers: list[Any]  # [name, keywords] of each, the innermost first

    @classmethod
    def of(cls, envs: EnvFactory) -> "Provenance":
        source, spec, game = envs.source, envs.source.spec, envs.task.atari
        if game:  # the ids of one game differ only in these rules
            names = "skip", "sticky", "mode", "difficulty", "full_action_space"
            return cls(game.rom, True, _plain({x: getattr(game, x) for x in names}), [])
        wrappers = [(x.name, x.kwargs) for x in spec.additional_wrappers] if spec else []
        for wrapper in source.wrappers:
            if getattr(wrapper.build, "step", None) is not gymnasium.RewardWrapper.step:
                wrappers.append((re.sub(r"<\w{8}>$|.*[:.]", "", wrapper.name), wrapper.keywords))
        if envs.settings.wrapper_statistics == "auto":  # it is bypassed
            wrappers = [x for x in wrappers if x[0] != "NormalizeObservation"]
        kwargs = (spec.kwargs if spec else {}) | source.kwargs
        return cls(spec.id if spec else source.id, bool(spec), _plain(kwargs), _relevant(wrappers))

    @classmethod
    def from_minari(cls, spec: dict[str, Any]) -> "Provenance":
        """Read Gymnasium's `EnvSpec` in its JSON form."""
        wrappers = [(x["name"], x["kwargs"]) for x in spec.get("additional_wrappers") or ()]
        return cls(spec["id"], True, _plain(spec.get("kwargs") or {}), _relevant(wrappers))

    def differences(self, envs: EnvFactory) -> Iterator[str]:
        """Yield each known way in which this recorded env differs from that of `envs`."""
        if self.is_registered and envs.source.factory:
            envs = dataclasses.replace(envs, source=_as_registered(envs.source))
        own = Provenance.of(envs)
        if self.id != own.id:
            if self.is_registered and own.is_registered:
                yield f"the env is {self.id}, not {own.id}"
            return
        defaults = _defaults(envs.source)
        yield from _changes(defaults | self.kwargs, defaults | own.kwargs)
        names = [", ".join(name for name, _ in x.wrappers) or "none" for x in (self, own)]
        if names[0] != names[1]:
            yield f"the wrappers are {names[0]}, not {names[1]}"
            return
        for (name, recorded), (_, wanted) in zip(self.wrappers, own.wrappers, strict=True):
            # A keyword that only one side states may have its default on the other.
            yield from (f"{name}'s {x}" for x in _changes(wanted | recorded, recorded | wanted))


def _changes(recorded: dict[str, Any], own: dict[str, Any]) -> Iterator[str]:
    for name in sorted((recorded.keys() | own.keys()) - {"render_mode"}):
        if (old := recorded.get(name)) != (new := own.get(name)):
            yield f"{name} is {str(old)[:40]}, not {str(new)[:40]}"


def _relevant(wrappers: list[tuple[str, Any]]) -> list[Any]:
    return [[name, _plain(kwargs or {})] for name, kwargs in wrappers if name not in _HARMLESS]


def _plain(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords as JSON holds them. One that it cannot hold is known by its type."""

    def plain(value: Any) -> Any:
        with contextlib.suppress(TypeError, ValueError):
            return json.loads(json.dumps(value.tolist() if hasattr(value, "tolist") else value))
        return f"a {type(value).__name__}"

    return {name: plain(value) for name, value in keywords.items()}


def _as_registered(source: EnvSource) -> EnvSource:
    """Build a factory's env once. If it came from `gymnasium.make`, return the source of that."""
    bare = dataclasses.replace(source, wrappers=())
    with contextlib.closing(bare.make_checked()) as env:
        spec = env.spec
    return EnvSource(spec.id, {}, spec, wrappers=source.wrappers) if spec else source


def _defaults(source: EnvSource) -> dict[str, Any]:
    """Return the default of each keyword of this run's env, so that stating one changes nothing."""
    creator: Any = source.spec.entry_point if source.spec else source.factory
    with contextlib.suppress(TypeError, ValueError):  # a builtin has no signature
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        found = inspect.signature(creator).parameters.values()
        return _plain({x.name: x.default for x in found if x.default is not x.empty})
    return {}
