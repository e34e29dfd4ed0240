"""Telling settings apart: which runs are seeds of one, and what to call it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from a3c.config import values

# Runs that differ only in these are seeds of one setting.
INCIDENTAL = frozenset(
    {
        *("seed", "run_name", "log_dir", "save_model_dir", "versions", "quiet"),
        *("tensorboard_logger", "checkpoint_interval", "keep_every_steps", "save_replay"),
        *("timeout", "max_restarts"),
    }
)
# Each of these changes the defaults of others, which a label then need not repeat.
_LEADING = ("algo", "recurrent", "model", "max_steps", "max_episodes", "max_time")


def label(chosen: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={shown(value)}" for name, value in chosen.items())


def shown(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    if isinstance(value, float) and float(values.shown(value)) != value:
        return repr(value)
    return values.shown(tuple(value) if isinstance(value, list) else value)


def differences(settings: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For each setting, the values that tell it from the others."""
    told = []
    for setting in settings:
        peers, own = settings, {}
        for name in dict.fromkeys([*_LEADING, *setting]):
            if any(peer.get(name) != setting.get(name) for peer in peers):
                own[name] = setting.get(name)
                if name in _LEADING:
                    peers = [peer for peer in peers if peer.get(name) == own[name]]
        told.append(own or {"algo": setting.get("algo")})
    return told
