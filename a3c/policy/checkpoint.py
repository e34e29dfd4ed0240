"""Model files: written atomically, read without running any code. See docs/files.md."""

import dataclasses
import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from a3c import references
from a3c.config.settings import OPTIONS, Settings, parse_settings
from a3c.envs.task import Task
from a3c.errors import BadInput, describe
from a3c.policy.build import build_network
from a3c.policy.network import Network
from a3c.policy.normalizer import Tensors
from a3c.storage import write_atomically

FORMAT = "a3c"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Progress:
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0

    def limit_reached(self, settings: Settings) -> str | None:
        reached = {"max_steps": self.steps, "max_episodes": self.episodes, "max_time": self.seconds}
        limits = ((name, getattr(settings, name)) for name in reached)
        return next((name for name, limit in limits if limit and reached[name] >= limit), None)


@dataclass(frozen=True)
class Checkpoint:
    settings: Settings
    task: Task
    weights: Tensors
    progress: Progress = dataclasses.field(default_factory=Progress)
    score: dict[str, Any] | None = None  # of exactly these weights
    optimizer: dict[str, Any] | None = None
    origin: str = "the model"  # for error messages

    def save(self, path: Path) -> None:
        if not all(x.isfinite().all() for x in self.weights.values()):
            raise FloatingPointError("the weights are not finite")
        content = {
            "format": FORMAT,
            # A reader of format 1 would feed plain frames to a network that expects differences.
            "format_version": FORMAT_VERSION if self.settings.frame_differences else 1,
            "settings": plain_settings(self.settings),
            "task": self.task.to_plain(),
            "weights": self.weights,
            "optimizer": self.optimizer,
            "score": self.score,
            **dataclasses.asdict(self.progress),
        }
        buffer = io.BytesIO()
        torch.save(content, buffer)
        write_atomically(path, buffer.getbuffer())

    def find_encoder(self) -> Any:
        """The user's encoder, if the model has one."""
        name = self.settings.encoder
        if not isinstance(name, str):
            return name
        found = references.find(name, "encoder", announce=True)
        if "<" not in name and not (isinstance(found, type) and issubclass(found, nn.Module)):
            raise BadInput(f"{self.origin} asks to call {name}; allow it with --encoder {name}")
        return found

    def network(self, encoder: Any = None) -> Network:
        if isinstance(encoder, str):
            encoder = references.find(encoder, "encoder")
        encoder = self.find_encoder() if encoder is None else encoder
        network = build_network(self.task, dataclasses.replace(self.settings, encoder=encoder))
        self.load_into(network)
        return network

    def load_into(self, network: Network) -> None:
        try:
            network.load_state_dict(self.weights)
        except RuntimeError as error:
            raise BadInput(
                f"the weights in {self.origin} do not fit the network ({describe(error)[:200]}); "
                "use the env and network that it was trained with"
            ) from error


def plain_settings(settings: Settings) -> dict[str, Any]:
    plain = {name: getattr(settings, name) for name in OPTIONS}
    for name in ("env", "encoder"):
        if plain[name] is not None:
            plain[name] = references.name_of(plain[name])
    return plain


def read_tensors(path: Path) -> Any:
    """Any torch file that holds only tensors and plain values."""
    if not path.is_file():
        raise BadInput(f"there is no model file {path}; 'a3c models' lists those that exist")
    try:
        data = io.BytesIO(path.read_bytes())
        # torch.load does not verify the archive's checksums.
        if zipfile.is_zipfile(data) and zipfile.ZipFile(data).testzip():
            raise zipfile.BadZipFile
        data.seek(0)
        return torch.load(data, map_location="cpu", weights_only=True)
    except OSError as error:
        if error.strerror:
            raise BadInput(f"cannot read {path}: {error.strerror}") from error
        raise _damaged(path) from error
    except Exception as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> BadInput:
    return BadInput(f"{path} is damaged or is not an a3c model; use a run's best.pt or last.pt")


def parse_checkpoint(content: Any, path: Path) -> Checkpoint:
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise _damaged(path)
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BadInput(
            f"{path} has format version {version} and this a3c reads up to {FORMAT_VERSION}; "
            "upgrade a3c"
        )
    try:
        known = {name: value for name, value in content["settings"].items() if name in OPTIONS}
        checkpoint = Checkpoint(
            Settings(**parse_settings(known)),
            Task.from_plain(content["task"]),
            dict(content["weights"]),
            Progress(int(content["steps"]), int(content["episodes"]), float(content["seconds"])),
            content["score"],
            content["optimizer"],
            str(path),
        )
        checkpoint.task.traits  # noqa: B018  (reads both spaces)
        sound = version in range(1, FORMAT_VERSION + 1) and all(
            x.isfinite().all() for x in checkpoint.weights.values()
        )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise _damaged(path) from error
    if not sound:
        raise _damaged(path)
    return checkpoint


def load_checkpoint(path: Path) -> Checkpoint:
    return parse_checkpoint(read_tensors(path), path)
