"""Presets: the tuned settings that all algorithms share, and the order in which tables apply.

Tables go from the general to the particular: `default`, the env's traits (`continuous`, `set`,
`image`, `grid`, `atari`, `goal`, `agents`, `agents.set`, `competitive`, `board`), `recurrent`,
`env.NAME`, `model.NAME` and `model.NAME.recurrent`. At each level the algorithm's own table
overrides the common one. An env's NAME is its id without the version, or an Atari game's ROM. A
table may name a `model`, which is used unless the user chose a model, an encoder or an LSTM.
"""

from collections.abc import Sequence
from typing import Any

from a3c.algorithms.base import Algorithm, Presets
from a3c.algorithms.lookup import options_for
from a3c.compat import settings as rl_a3c
from a3c.config.parsing import parse_settings
from a3c.errors import BadInput

_GENERAL = (
    *("default", "continuous", "set", "image", "grid", "atari", "goal"),
    *("agents", "agents.set", "competitive", "board", "recurrent"),
)

COMMON: Presets = {
    "image": {"hidden_size": 256},
    "atari": {
        "clip_rewards": True,
        "episodic_life": True,
        "eval_average": 0.03,
        # In a deterministic game a greedy policy can repeat one mistake for ever, from rare
        # starts that a short test misses. A sampling policy's score holds up on new episodes.
        "eval_greedy": False,
    },
    # Others' actions add noise to every later reward, so a short trace learns sooner.
    "agents": {"gae_lambda": 0.7, "long_traces": False, "hidden_size": 128},
    # A team's policy can stay mixed for long, and its likeliest actions then score far lower.
    "agents.set": {"eval_greedy": False},
    "competitive": {
        "magnet_coef": 0.5,
        "annealed_entropy_coef": 0.3,
        "barrier_coef": 0,
        "eval_greedy": False,
        "eval_threshold": 0.05,
        "eval_average": 0.1,
        "correlated_noise": False,
    },
    # A move that blocks a threat is learned only if it is still tried.
    "board": {"annealed_entropy_coef": 0.9},
    "env.pong": {
        "crop": (34, 194),
        "frame_size": (40, 40),
    },
    "model.paper": {"frame_size": (84, 84)},
    "model.nature": {"frame_size": (84, 84), "hidden_size": 512},
    **rl_a3c.PRESETS,
}


def preset_tables(
    algorithm: type[Algorithm], traits: Sequence[str], env_name: str, model: str
) -> dict[str, dict[str, Any]]:
    """Return the parsed tables that apply to a run, by name. Later ones override earlier ones."""
    for name in algorithm.presets:
        if name not in _GENERAL and not name.startswith(("env.", "model.")):
            raise BadInput(
                f"{algorithm.__name__} has a preset {name!r}, which would never apply; name it "
                f"{', '.join(_GENERAL)}, env.NAME or model.NAME"
            )
    names = ["default", *traits, f"env.{env_name}", f"model.{model}"]
    names += [f"model.{model}.recurrent"] * ("recurrent" in traits)
    options, tables = options_for(algorithm), {}
    for name in names:
        origin = f"the preset {name!r} of {algorithm.__name__}: "
        common, own = (x.get(name, {}) for x in (COMMON, algorithm.presets))
        tables[name] = parse_settings(common, origin, options) | parse_settings(
            own, origin, options
        )
    return tables


def merged(tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {name: value for table in tables.values() for name, value in table.items()}
