"""The opening lines of a run that say what the network sees and where episodes are cut."""

from a3c.envs.factory import EnvFactory
from a3c.envs.spaces.observations import Leaf

_MAX_LEAVES = 6


def describe_inputs(envs: EnvFactory) -> list[str]:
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
    wrappers = ", then ".join(wrapper.name for wrapper in envs.source.wrappers)
    return [
        *[f"Wrapped in {wrappers}"] * bool(wrappers),
        f"The network sees {' and '.join(seen)}",
        *(f"Dropped {part}, which cannot be an input" for part in codec.dropped),
        _limits(envs),
    ]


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
