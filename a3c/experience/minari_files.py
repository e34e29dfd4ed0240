"""Reading the episodes of a local Minari dataset. Nothing is downloaded, and no code is run."""

import importlib
import json
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from a3c.errors import BadInput, import_extra, missing_extra, printable


class MinariDataset:
    """A dataset that is given by its folder or id."""

    def __init__(self, path: str) -> None:
        self._path, folder = path, _find_folder(path)
        metadata = json.loads((folder / "metadata.json").read_bytes())
        if not {"observation_space", "action_space"} <= metadata.keys():
            # Minari would build the env that the file names, which could run any code.
            raise BadInput(f"{path} does not state its spaces; save it again with a newer Minari")
        minari = import_extra("minari.dataset.minari_storage", "Reading a Minari dataset", "minari")
        try:
            self.storage = minari.MinariStorage.read(folder)
        except ImportError as error:
            raise missing_extra(f"Minari's {metadata['data_format']} format", "minari") from error
        self.env_spec: dict[str, Any] | None = json.loads(metadata.get("env_spec") or "null")
        spaces = _leaves(self.storage.observation_space)
        if self.storage.jpeg_encoding and any(map(minari.is_image_space, spaces)):
            print(
                f"Warning: Minari stored the images of {printable(path)} as JPEG, so they are "
                "blurred, unlike the env's; collect them with jpeg_encoding=False.",
                file=sys.stderr,
            )

    def episodes(self) -> Iterator[dict[str, Any]]:
        """Yield Minari's dict for each episode, and check that no step was lost."""
        storage, steps = self.storage, 0
        indices = range(storage.total_episodes)
        is_arrow = storage.FORMAT in ("arrow", "parquet")
        for episode in (
            map(self._from_arrow, indices) if is_arrow else storage.get_episodes(indices)
        ):
            steps += len(episode["rewards"])
            yield episode
        if steps != storage.total_steps:
            raise BadInput(
                f"{self._path} states {storage.total_steps:,} steps but holds {steps:,}; "
                "copy or collect it again"
            )

    def _from_arrow(self, index: int) -> dict[str, Any]:
        """Read one whole episode.

        Minari's own reader takes each of Arrow's batches for an episode, so it splits those of
        over 32,767 steps and drops as many later ones.
        """
        arrow = importlib.import_module("minari.dataset._storages.arrow_storage")
        dataset = importlib.import_module("pyarrow.dataset")
        decode = partial(arrow._decode_space, jpeg_encoding=self.storage.jpeg_encoding)
        storage = self.storage
        folder, ignored = storage.data_path / str(index), ["_", ".", "metadata.json"]
        table = dataset.dataset(folder, format=storage.FORMAT, ignore_prefixes=ignored).to_table()
        column = {name: table[name].combine_chunks() for name in table.column_names}
        # The last row holds the final observation, and padding in the other columns.
        return {
            "observations": decode(storage.observation_space, column["observations"]),
            "actions": decode(storage.action_space, column["actions"][:-1]),
            "infos": arrow._decode_info(column["infos"]) if "infos" in column else {},
            "rewards": column["rewards"][:-1].to_numpy(zero_copy_only=False),
            "terminations": column["terminations"][:-1].to_numpy(zero_copy_only=False),
        }


def _leaves(space: gymnasium.Space[Any]) -> list[gymnasium.Space[Any]]:
    if isinstance(space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple):
        parts = space.values() if isinstance(space, gymnasium.spaces.Dict) else space
        return [leaf for part in parts for leaf in _leaves(part)]
    return [space]


def _find_folder(path: str) -> Path:
    store = os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets"
    for folder in (Path(path, "data"), Path(path), Path(store, path, "data")):
        if (folder / "metadata.json").is_file():
            return folder
    raise BadInput(
        f"there is no file or local Minari dataset {path}; 'a3c eval --record' and "
        "a3c.record() write demonstrations"
    )
