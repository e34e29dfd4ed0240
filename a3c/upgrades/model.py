"""Model files of earlier releases."""

from typing import Any

from a3c.envs.spaces.observations import walk
from a3c.upgrades import FORMAT_VERSION, settings


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a model file in today's format. It may change `content`."""
    version, task = content["format_version"], content["task"]
    if version < 4:
        task["atari"] = task.pop("game")
        _state_image_layouts(task["observation_space"])
        content["rules"] = _take_rule_state(content["weights"])
    stored = content["settings"] | {"format_version": version}
    content["settings"] = settings.upgrade(stored, is_atari=bool(task["atari"]))
    if version < 4 and not task["atari"]:
        content["settings"] |= _old_reading_of_env(task)
    return content | {"format_version": FORMAT_VERSION}


def _old_reading_of_env(task: dict[str, Any]) -> dict[str, Any]:
    """The settings under which the env behaves as it did when formats 1 to 3 were trained."""
    kept: dict[str, Any] = {"wrapper_statistics": "keep"}
    if not task.get("mask"):
        kept["action_mask"] = "none"
    if task.get("vector_size"):
        kept["autoreset_mode"] = "next-step"
    if any(leaf["kind"] == "unusable" for _, leaf in walk(task["observation_space"])):
        kept["drop_unsupported"] = True
    return kept


def _take_rule_state(weights: dict[str, Any]) -> dict[str, float]:
    """Format 3 kept the rules' state among the weights. Earlier models had no intrinsic rewards."""
    names = {
        "adaptation.policy_share": "lr_multiplier",
        "adaptation.termination_rate": "termination_rate",
        "adaptation.telling_episodes": "informative_episodes",
        "adaptation.is_curious": "allows_intrinsic_rewards",
    }
    state = {new: float(weights.pop(old)) for old, new in names.items() if old in weights}
    return {"allows_intrinsic_rewards": 0.0} | state


def _state_image_layouts(space: dict[str, Any]) -> None:
    """Formats 1 to 3 marked an array as `pictorial`, and its shape implied the layout."""
    for _, part in space.get("parts", ()):
        _state_image_layouts(part)
    if space.pop("pictorial", False) and "layout" not in space:
        shape = space["shape"]
        channels_first = len(shape) == 3 and shape[0] < shape[2]
        if min(shape[1:] if channels_first else shape[:2]) >= 16:
            space["layout"] = "channels-first" if channels_first else "channels-last"
