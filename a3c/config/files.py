"""Reading the user's config files."""

import functools
import json
import tomllib
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, constructor, nodes
from ruamel.yaml.error import YAMLError

from a3c.errors import BadInput

MAX_CONFIG_BYTES = 1 << 20


def read_table(path: str | Path) -> dict[str, Any]:
    """Return the top-level table of a TOML, JSON or YAML file."""
    suffix = Path(path).suffix.lower()
    kind = {".json": "JSON", ".yaml": "YAML", ".yml": "YAML"}.get(suffix, "TOML")
    if suffix == ".ini":
        raise BadInput(f"{path} is in a format that is not read; write it as TOML, JSON or YAML")
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
        if len(text) > MAX_CONFIG_BYTES:
            raise OSError(0, "it is over 1 MiB, too large for a config file")
        kind = "JSON" if kind == "TOML" and text.lstrip().startswith("{") else kind
        table = {"JSON": _load_json, "YAML": _load_yaml}.get(kind, tomllib.loads)(text)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError, YAMLError) as error:
        raise BadInput(f"{path} is not valid {kind}: {_reason(error)}; correct the file") from None
    if not isinstance(table, dict):
        example = "lr: 0.001, with a space after the colon" if kind == "YAML" else '{"lr": 0.001}'
        raise BadInput(f"{path} must hold one object of settings, such as {example}")
    return table


def _reason(error: Any) -> str:
    """A YAML error's own text is several lines long, and may advise on the library's options."""
    mark = getattr(error, "problem_mark", None)
    return f"{error.problem} (line {mark.line + 1})" if mark else str(error)


def _load_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key!r} is set twice")
        table[key] = value
    return table


class _Constructor(constructor.SafeConstructor):
    def construct_document(self, node: Any) -> Any:
        @functools.cache
        def size(part: Any) -> int:
            """Its length with every alias written out."""
            if isinstance(part, nodes.ScalarNode):
                return 1 + len(part.value)
            return 1 + sum(map(size, part.value if isinstance(part, nodes.Node) else part))

        if size(node) > 4 * MAX_CONFIG_BYTES:
            raise ValueError("its aliases make it too large")
        return super().construct_document(node)


# YAML 1.2 has no dates, but the library would still read 2024-01-05 as one.
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)
# RL Zoo saves the config.yml of a trained agent with this tag.
_Constructor.add_constructor(
    "tag:yaml.org,2002:python/object/apply:collections.OrderedDict",
    lambda self, node: dict(*self.construct_sequence(node, deep=True)),
)


def _load_yaml(text: str) -> Any:
    """Read YAML 1.2, in which `no` and `on` are text and `1e-3` is a number."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        return yaml.load(text) or {}
    except (LookupError, AttributeError, TypeError):
        raise ValueError("a value does not fit its place or its !!tag") from None
