"""From the id of an Atari game, in any of its spellings, to the emulator's settings."""

import re
from dataclasses import dataclass
from typing import Any

import gymnasium
from ale_py import Action, ALEInterface, LoggerMode, roms
from ale_py.env import AtariEnv

from a3c.config.settings import AtariSettings
from a3c.errors import BadInput

ALEInterface.setLoggerMode(LoggerMode.Error)

_ENTRY_POINT = "ale_py.env:AtariEnv"
_DEFAULTS: dict[str, Any] = {"frameskip": 4, "repeat_action_probability": 0.25}  # AtariEnv's
_KEYWORDS = (
    "game",
    "frameskip",
    "repeat_action_probability",
    "full_action_space",
    "mode",
    "difficulty",
    "max_num_frames_per_episode",
)


@dataclass(frozen=True)
class AtariGame:
    """A ROM, and the settings that it is played with."""

    rom: str
    skip: tuple[int, int]  # the minimum and maximum number of frames that an action is repeated for
    env_skips: bool  # whether Gymnasium's env of this id repeats actions itself
    sticky: float  # the probability that the previous action is repeated
    full_action_space: bool
    mode: int | None
    difficulty: int | None
    max_frames: int  # in an episode; 0 is no limit
    noop_max: int  # an episode starts with up to this many no-op frames
    fire_reset: bool  # press FIRE at the start of each life
    pooled: int = 2  # an observation is the pixel-wise maximum of this many frames
    forgets: bool = False  # an LSTM is cleared at each lost life

    def __str__(self) -> str:
        low, high = self.skip
        skip = low if low == high else f"{low} to {high}"
        return f"frame skip {skip}, sticky actions {self.sticky:g}"

    def load(self, seed: int) -> ALEInterface:
        """Start a new emulator with this game."""
        ale = ALEInterface()
        ale.setInt("random_seed", seed)
        ale.setFloat("repeat_action_probability", self.sticky)
        ale.setInt("max_num_frames_per_episode", self.max_frames)
        ale.loadROM(str(roms.get_rom_path(self.rom)))
        if self.mode is not None:
            ale.setMode(self.mode)
        if self.difficulty is not None:
            ale.setDifficulty(self.difficulty)
        return ale

    def action_set(self, ale: ALEInterface) -> list[Action]:
        return ale.getLegalActionSet() if self.full_action_space else ale.getMinimalActionSet()


def atari_keywords(env_id: str) -> dict[str, Any] | None:
    """The emulator's settings for an id, or None if it names no Atari game."""
    if spec := gymnasium.registry.get(env_id):
        is_bare = spec.entry_point in (_ENTRY_POINT, AtariEnv) and not spec.additional_wrappers
        return _DEFAULTS | spec.kwargs if is_bare else None
    # EnvPool's spelling, and the one that ale-py dropped but tutorials still use.
    other = re.fullmatch(r"(\w+?)(-v5|Deterministic-v4|Deterministic-v0)", env_id)
    if other and (keywords := atari_keywords(f"ALE/{other[1]}-v5")):
        if keywords["game"] == "space_invaders" and other[2] != "-v5":
            keywords["frameskip"] = 3  # with a frame skip of 4, its lasers are invisible
        return keywords | {"repeat_action_probability": 0.25 if other[2][-1] == "0" else 0.0}
    return None


def make_game(keywords: dict[str, Any], skip_rate: int, settings: AtariSettings) -> AtariGame:
    """Check the emulator's keywords and combine them with the user's Atari settings."""
    # Some registrations state these values, which make no difference here.
    usual = [("obs_type", "rgb"), ("obs_type", "grayscale"), ("render_mode", "rgb_array")]
    keywords = {name: x for name, x in keywords.items() if (name, x) not in usual}
    for name in keywords.keys() - _KEYWORDS:
        raise BadInput(
            f"Atari games do not take {name!r} here (agents see pixels only); "
            f"--env-kwargs may set {', '.join(_KEYWORDS[1:])}"
        )
    own_skip = keywords["frameskip"]
    try:
        if isinstance(own_skip, int):
            skip = (skip_rate, skip_rate) if own_skip == 1 else (own_skip, own_skip)
        else:
            skip = int(own_skip[0]), int(own_skip[1]) - 1
        sticky = float(keywords["repeat_action_probability"])
        max_frames = int(keywords.get("max_num_frames_per_episode") or 0)
        valid = 1 <= skip[0] <= skip[1] and 0 <= sticky <= 1 and max_frames >= 0
    except (TypeError, ValueError, LookupError):
        valid = False
    if not valid:
        raise BadInput(
            "in --env-kwargs, frameskip must be a positive number or a [low, high] pair, "
            "repeat_action_probability from 0 to 1, and max_num_frames_per_episode a count"
        )
    return AtariGame(
        rom=keywords["game"],
        skip=skip,
        env_skips=own_skip != 1,
        sticky=sticky,
        full_action_space=bool(keywords.get("full_action_space")),
        mode=keywords.get("mode"),
        difficulty=keywords.get("difficulty"),
        max_frames=max_frames,
        noop_max=settings.noop_max,
        fire_reset=settings.fire_reset,
        pooled=settings.pooled_frames,
        forgets=settings.forget_each_life,
    )
