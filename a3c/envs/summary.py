"""The opening lines of a run that say what the network sees and where episodes are cut."""

from dataclasses import replace

from a3c.envs.factory import EnvFactory
from a3c.envs.spaces.boards import places
from a3c.envs.spaces.masks import PLACES
from a3c.envs.spaces.observations import Leaf, label
from a3c.envs.spaces.sets import EntitySet

_MAX_LEAVES = 6
_NORMALIZED = {
    "observations": "NormalizeObservation is bypassed: the model takes raw observations, and "
    "standardises them itself",
    "rewards": "NormalizeReward scales the rewards that are learned from; all scores are raw",
}


def describe_inputs(envs: EnvFactory) -> list[str]:
    wrappers = ", then ".join(wrapper.name for wrapper in envs.source.wrappers)
    inputs = _agents(envs) if envs.task.agents else _inputs(envs)
    return [*[f"Wrapped in {wrappers}"] * bool(wrappers), *inputs, _limits(envs)]


def _agents(envs: EnvFactory) -> list[str]:
    roster = envs.task.agents
    assert roster
    seats = range(len(roster.names))
    how = "take turns" if roster.takes_turns else "act at once"
    lines = [f"{len(seats)} agents {how}. The env is not competitive, so the model plays them all"]
    if roster.is_competitive:
        teams = [[x for x in seats if roster.teams[x] == n] for n in range(roster.team_count)]
        sides = " against ".join(map(roster.listed, teams)) if len(teams) <= 4 else "in many teams"
        lines = [f"{len(seats)} agents {how}. The env is competitive: {sides}"]
    for policy, member in enumerate(envs.task.members):
        own = [x for x in seats if roster.policies[x] == policy]
        lines.append(f"One policy plays {roster.listed(own)}")
        lines += [f"  {line}" for line in _inputs(replace(envs, task=member))]
    return lines


def _inputs(envs: EnvFactory) -> list[str]:
    task, codec = envs.task, envs.task.observations
    seen = [_image(leaf, codec.arrays[leaf.key][0]) for leaf in codec.leaves if leaf.image]
    if task.frames:
        frames, kind = task.frames, "colour" if task.frames.colour else "grey"
        seen = [
            f"{frames.stack} {kind} frame{'s' * (frames.stack > 1)} of "
            f"{frames.height}x{frames.width}, from rows {frames.top} to {frames.bottom}"
        ]
    if "vector" in codec.parts:
        leaves = [leaf for leaf in codec.leaves if not leaf.image]
        names = [leaf.key for leaf in leaves if leaf.path]
        names[_MAX_LEAVES:] = ["..."] * (len(names) > _MAX_LEAVES)
        names += [f"{stack} stacked"] if (stack := max(x.stack for x in leaves)) > 1 else []
        width = codec.parts["vector"][0][0]
        seen.append(f"{width:,} number{'s' * (width > 1)}" + f" ({', '.join(names)})" * bool(names))
    seen += map(_set, codec.sets)
    boards = [leaf for leaf in codec.leaves if "board" in leaf.description]
    if_constant = "" if envs.settings.drop_unsupported else ", since it never changes"
    return [
        f"The network sees {' and '.join(seen)}",
        *map(_board, boards),
        *(f"Dropped {label(path)}, a {kind}{if_constant}" for path, kind in codec.dropped.items()),
        *[
            f"Action i picks entity i of {x.label}; an action that is no entity is not played"
            for x in codec.sets
            if x.is_picked
        ],
        *_mask(envs),
        *(_NORMALIZED[x] for x in task.normalized if envs.settings.wrapper_statistics == "auto"),
    ]


def _mask(envs: EnvFactory) -> list[str]:
    task = envs.task
    if task.mask:
        return [f"Action masks are in use, from {PLACES[task.mask]}"]
    is_standard = task.atari or envs.source.entry_point.startswith("gymnasium.envs.")
    if is_standard or task.actions.picks_entity or not task.actions.discrete_width:
        return []
    is_off = envs.settings.action_mask == "none"
    return [f"No action mask {'is used' if is_off else 'was found'}, so any action may be played"]


def _image(leaf: Leaf, shape: tuple[int, ...]) -> str:
    assert leaf.image
    height, width, channels = shape
    origin = [leaf.key] * bool(leaf.path) + [f"from {leaf.shape}"]
    origin += [leaf.image.layout] * (len(leaf.shape) > 2) + ["made grey"] * leaf.image.grey
    origin += [f"{leaf.stack} stacked"] * (leaf.stack > 1)
    return (
        f"an image of {height}x{width} with {channels} channel{'s' * (channels > 1)} "
        f"({', '.join(origin)})"
    )


def _board(leaf: Leaf) -> str:
    height, width, channels = places(leaf).shape
    layout = f" ({leaf.description['board']})" * (len(leaf.shape) > 2)
    return (
        f"The {leaf.label} is a board of {height}x{width} with {channels} "
        f"channel{'s' * (channels > 1)}{layout}"
    )


def _set(part: EntitySet) -> str:
    features = part.entities.feature_count
    limit, kind = part.limit or part.entities.capacity, "nodes" if part.edges else "entities"
    size = f"up to {limit:,} {kind} with {features:,} feature{'s' * (features != 1)}"
    size += f" and {part.edges.capacity:,} edges" if part.edges else ""
    origin = [part.key] * bool(part.path)
    if part.form == "padded":
        origin += [
            f"{part.key}_mask marks the real rows"
            if part.mask_path
            else "rows of zeros are padding"
        ]
    return f"a {'graph' if part.edges else 'set'} of {size}" + f" ({'; '.join(origin)})" * bool(
        origin
    )


def _limits(envs: EnvFactory) -> str:
    task = envs.task
    if envs.max_length:
        limit, whose = envs.max_length, "--max-episode-length"
        whose += f", in place of the env's {task.time_limit:,}" if task.time_limit else ""
    elif task.time_limit:
        limit, whose = task.time_limit, "the env's own limit"
    else:
        limit, whose = envs.episode_limit, "the default --max-episode-length"
    repeat = f"; each repeats its action for {task.skip} env steps" if task.skip > 1 else ""
    return f"Episodes are cut at {limit:,} steps ({whose}){repeat}"
