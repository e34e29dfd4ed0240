"""What `--model rl-a3c` implies, and the crops in rl_a3c_pytorch's config.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c.config.files import read_table
from a3c.config.learning import NetworkSettings
from a3c.config.parsing import parse_settings
from a3c.envs.lookup import EnvSource
from a3c.envs.task import Task
from a3c.errors import BadInput

MODEL = "rl-a3c"
PRESETS: dict[str, dict[str, Any]] = {
    f"model.{MODEL}": {
        "frame_size": (80, 80),
        "frame_stack": 1,
        "crop": (34, 194),
        "recurrent": True,
        "hidden_size": 512,
        "normalize_observations": False,
        "normalize_values": False,
        "fire_reset": True,
        "eval_greedy": True,
        "eval_temperature": 1,
        **dict.fromkeys(("whiten", "adaptive_gamma", "adaptive_lambda", "correlated_noise"), False),
        **dict.fromkeys(("ramp_steps", "anneal_steps", "decay_steps", "max_kl")),
        "barrier_coef": 0,
        "lr": 1e-4,
        "num_steps": 20,
        "envs_per_worker": 4,
        "momentum": 0.9,
        "gamma": 0.99,
        "gae_lambda": 1.0,
        "entropy_coef": 0.01,
        "value_coef": 0.5,
        "normalize_advantages": False,
        "max_grad_norm": 40,
        "forget_each_life": True,
    }
}


def dependent_presets(settings: dict[str, Any], source: EnvSource) -> dict[str, dict[str, Any]]:
    """The preset of `--model rl-a3c` that depends on the other settings and on the env's id."""
    if settings["model"] != MODEL or not source.atari:
        return {}
    sees_each_frame = source.atari["frameskip"] == 1
    return {
        f"model.{MODEL}.rules": {
            **({"pooled_frames": 3} if sees_each_frame else {"pooled_frames": 1, "noop_max": 0}),
            "optimizer_epsilon": 0.1 if settings.get("optimizer") == "rmsprop" else 1e-3,
            "loss_scale": float(settings["num_steps"]),  # its loss is a sum over the rollout
        }
    }


def needs_colour(settings: NetworkSettings) -> bool:
    """Whether frames must stay RGB: this network resizes a frame before it converts it to grey."""
    return settings.model == MODEL


def conflicts(settings: NetworkSettings, task: Task) -> Iterator[str]:
    single_frames = task.frames and task.frames.shape == (80, 80, 3)
    as_designed = single_frames and settings.recurrent and settings.encoder is None
    if settings.model == MODEL and not as_designed:
        yield (
            f"--model {MODEL} is an LSTM for single 80x80 Atari frames; use it on an Atari game, "
            "and without --recurrent, --frame-size, --frame-stack or --encoder"
        )


def _holds_crops(table: dict[str, Any]) -> bool:
    return any(isinstance(entry, dict) and "crop1" in entry for entry in table.values())


def refuse_crops(table: dict[str, Any], path: str | Path) -> None:
    if _holds_crops(table):
        raise BadInput(f"{path} holds rl_a3c_pytorch's crops; pass it with --env-config")


def nearby_crops() -> str | None:
    """A file of crops in the current folder. rl_a3c_pytorch always reads it, so weights need it."""
    found = Path("config.json").is_file() and _holds_crops(read_table("config.json"))
    return "config.json" if found else None


def read_crop(path: str | Path, env_id: str) -> tuple[int, int]:
    """The rows that an rl_a3c_pytorch config.json keeps for this game."""
    table = read_table(path)
    names = [name for name in table if name.lower() in env_id.lower()]
    name = max(names, key=len, default="Default")
    entry = table.get(name)
    if not isinstance(entry, dict) or not all(
        type(entry.get(key)) is int for key in ("crop1", "crop2")
    ):
        raise BadInput(
            f"{path} needs an entry for {env_id} or 'Default' with whole numbers, such as "
            '{"Default": {"crop1": 34, "crop2": 34}}'
        )
    rows = [entry["crop1"], entry["crop2"] + 160]
    crop: tuple[int, int] = parse_settings({"crop": rows}, f"{path}, entry {name}: ")["crop"]
    return crop
