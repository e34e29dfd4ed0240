"""Reading the user's config files."""

import functools
import json
import re
import tomllib
from pathlib import Path
from typing import Any

from a3c.errors import BadInput

MAX_CONFIG_BYTES = 1 << 20
# YAML 1.1 would read 010 as 8, 2:00 as 120, and 2024-01-05 as a date.
_AS_TYPED = re.compile(r"[-+]?0\d+$|.*:|\d+-")


def read_table(path: str | Path) -> dict[str, Any]:
    """The top-level table of a TOML, JSON or YAML file."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; check the path") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise BadInput(f"{path} is over 1 MiB, too large for a config file; check the path")
    suffix = Path(path).suffix.lower()
    if suffix == ".ini":
        raise BadInput(f"{path} is in a format that is not read; write it as TOML, JSON or YAML")
    kind = {".json": "JSON", ".yaml": "YAML", ".yml": "YAML"}.get(suffix, "TOML")
    try:
        text = data.decode(json.detect_encoding(data))
        if kind == "YAML":
            table = _load_yaml(text)
        elif kind == "JSON" or text.lstrip().startswith("{"):
            kind = "JSON"
            table = json.loads(text, object_pairs_hook=_without_repeats)
        else:
            table = tomllib.loads(text)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid {kind}: {error}; correct the file") from None
    if not isinstance(table, dict):
        example = "lr: 0.001, with a space after the colon" if kind == "YAML" else '{"lr": 0.001}'
        raise BadInput(f"{path} must hold one object of settings, such as {example}")
    return table


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key!r} is set twice")
        table[key] = value
    return table


def _load_yaml(text: str) -> Any:
    import yaml  # here, so that --help does not wait for it

    @functools.cache
    def size(node: yaml.Node) -> int:
        """With every alias written out."""
        if isinstance(node, yaml.MappingNode):
            _without_repeats([(k.value, x) for k, x in node.value if isinstance(k.value, str)])
            return 1 + sum(size(key) + size(value) for key, value in node.value)
        return 1 + (len(node.value) if isinstance(node.value, str) else sum(map(size, node.value)))

    class Loader(yaml.SafeLoader):
        def construct_document(self, node: yaml.Node) -> Any:
            if size(node) > 2 * MAX_CONFIG_BYTES:
                raise ValueError("its aliases make it too large")
            return super().construct_document(node)

        def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
            tag = super().resolve(kind, value, implicit)
            is_misread = tag.endswith((":int", ":float", ":timestamp")) and _AS_TYPED.match(value)
            return self.DEFAULT_SCALAR_TAG if is_misread else tag

    # YAML 1.1 would pass 1e-3 to an env as text.
    number = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
    Loader.add_implicit_resolver("tag:yaml.org,2002:float", number, list("-+.0123456789"))
    try:
        table = yaml.load(text, Loader)
    except (LookupError, AttributeError):
        raise ValueError("a value does not fit its !!tag") from None
    except yaml.YAMLError as error:
        raise ValueError(
            " ".join(str(error).replace('in "<unicode string>",', "at").split())
        ) from None
    return {} if table is None else table
