"""Warnings about how the env is read: flags that find nothing to act on, and doubtful guesses."""

from collections.abc import Iterator
from typing import Any

from a3c.envs.atari.game import atari_keywords
from a3c.envs.spaces.images import FIRST, LAST
from a3c.runtime.plan import Plan


def warnings(plan: Plan, given: dict[str, Any]) -> Iterator[str]:
    for name, why in _idle_settings(plan).items():
        if name in given:
            yield f"--{name.replace('_', '-')} has no effect: {why}."
    task, source = plan.task, plan.envs.source
    if task.vector_size and given.get("envs_per_worker", task.vector_size) != task.vector_size:
        yield f"--envs-per-worker has no effect: the vector env has {task.vector_size} envs."
    if task.vector_size and given.get("max_episode_length"):
        yield (
            "--max-episode-length starts a new episode only in a vector env that takes a "
            "reset_mask; any other goes on from where it was cut."
        )
    if source.wrappers and atari_keywords(source.id.rpartition(":")[2]):
        yield (
            "With --wrapper, an Atari game runs as any other env, with no Atari presets; "
            "--skip-rate, --frame-size, --grayscale and --frame-stack apply only if given."
        )
    if plan.settings.frames.image_layout == "auto" and not (task.atari or plan.start):
        for leaf in task.observations.leaves:
            if leaf.image and leaf.image.is_ambiguous:
                other = LAST if leaf.image.layout == FIRST else FIRST
                yield (
                    f"The {leaf.label} of shape {leaf.shape} is read as {leaf.image.layout}; "
                    f"if that is wrong, use --image-layout {other}."
                )


def _idle_settings(plan: Plan) -> dict[str, str]:
    """Why each has nothing to act on."""
    task, idle = plan.task, {}
    if task.atari or task.vector_size or not plan.envs.backend.keeps_info:
        idle["env_threads"] = "these envs are stepped as one batch"
    if task.atari:
        idle |= dict.fromkeys(("grayscale", "image_layout"), "Atari frames have their own format")
        if task.atari.env_skips:
            idle["skip_rate"] = "this id skips frames itself. Use NoFrameskip-v4"
        return idle
    pictures = [leaf.image for leaf in task.observations.leaves if leaf.image]
    if not pictures:
        idle |= dict.fromkeys(("frame_size", "image_layout"), "the observation has no image")
    if not any(picture.colours == 3 for picture in pictures):
        idle["grayscale"] = "the observation has no RGB image"
    return idle
