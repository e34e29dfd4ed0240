"""Every combination of some settings, on each of some seeds."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config import values
from a3c.config.options import Options
from a3c.config.parsing import parse_known, parse_settings
from a3c.config.settings import OPTIONS
from a3c.errors import BadInput
from a3c.experiments.labels import INCIDENTAL, label, shown
from a3c.experiments.launch import batch
from a3c.experiments.launch.board import say, warn
from a3c.experiments.launch.member import OUTPUT_FILE, Member
from a3c.experiments.launch.request import MAX_RUNS, Flags, Setting, checked, plain, read_request

DEFAULT_SEEDS = (1, 2, 3, 4, 5)
_MAX_STEM = 70


@dataclass(frozen=True)
class SweepRun:
    label: str  # what was varied
    seed: int
    settings: dict[str, Any]  # as keywords of `a3c.train`
    log_dir: Path
    best_model: Path
    summary: dict[str, Any]  # summary.json; empty if the run died
    score: dict[str, Any]  # score.json: best.pt on fresh games
    wall_seconds: float | None  # from its process's start to the end of training; None if resumed
    error: str | None


def sweep(
    name: str,
    *,
    seeds: Iterable[int] | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    config: str | Path | None = None,
    cold_start: bool = False,
    **settings: Any,
) -> list[SweepRun]:
    """Train every combination of `vary` on every seed. The other keywords are those of `train`.

    The same call again finishes what is left. A failed run has an `error`, and stops no other.
    With `cold_start` each run imports Python and torch anew, so that it is timed as a command.
    """
    name = checked("name", name, values.run_name)
    lists = {key: _listed(key, given) for key, given in (vary or {}).items()}
    algos = [parse_known({key: x})[0].get("algo") for key in lists for x in lists[key]]
    common, options = read_request(settings, config, list(filter(None, algos)))
    axes = _axes(lists, options, parse_settings(settings, "", options))
    seed_list = _seeds(seeds, common, "seed" in parse_known(settings)[0])
    if (count := math.prod(map(len, axes.values())) * len(seed_list)) > MAX_RUNS:
        raise BadInput(
            f"that is {count:,} runs, and a sweep takes up to {MAX_RUNS:,}; vary less, "
            "or search with a3c tune"
        )
    home, quiet = batch.find_home(name, common), bool(common.get("quiet"))
    points = [dict(zip(axes, x, strict=True)) for x in itertools.product(*axes.values())]
    variants = [(_plain(point), _setting(common, point)) for point in points]
    # Seed by seed, so that a sweep that is cut short has some of every setting.
    members = [
        Member(home, _folder_name(point, seed), label(point), setting, seed)
        for seed, (point, setting) in itertools.product(seed_list, variants)
    ]

    with batch.claimed(home):
        for warning in dict.fromkeys(x for _, setting in variants for x in setting.plan.warnings):
            warn(warning)
        batch.finish(home, members, f"{count} runs in {home.logs}", quiet, cold_start)
    if (output := home.logs / OUTPUT_FILE).exists() and output.stat().st_size:
        say(f"The runs' warnings and other output are in {output}", quiet)
    return list(map(_result, members))


def _listed(key: str, given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise BadInput(f"{key} takes a list of values, such as [1, 2], not {repr(given)[:60]}")
    items = list(itertools.islice(given, MAX_RUNS + 1))
    if not items or len(items) > MAX_RUNS:
        raise BadInput(f"{key} needs from 1 to {MAX_RUNS:,} values")
    return items


def _axes(lists: dict[str, list[Any]], options: Options, fixed: Flags) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for key, items in lists.items():
        parsed = [parse_settings({key: item}, "--vary: ", options) for item in items]
        (name,) = parsed[0]
        if name in INCIDENTAL:
            fix = "use --seeds" if name == "seed" else "give it once, as a flag"
            raise BadInput(f"--vary cannot take {name}; {fix}")
        if name in axes or name in fixed:
            raise BadInput(f"{name} is both varied and set elsewhere in the command; keep one")
        axes[name] = _distinct(name, [x[name] for x in parsed])
    return axes


def _seeds(seeds: Iterable[int] | None, common: Flags, seed_is_flag: bool) -> list[int]:
    if seed_is_flag and seeds is not None:
        raise BadInput("--seed and --seeds are both given; keep --seeds")
    if seeds is None:
        return [common["seed"]] if seed_is_flag else list(DEFAULT_SEEDS)
    parse = OPTIONS["seed"].parse
    return _distinct("--seeds", [checked("seeds", x, parse) for x in _listed("--seeds", seeds)])


def _distinct(name: str, items: list[Any]) -> list[Any]:
    texts = [shown(plain(item)) for item in items]
    if twice := next((text for text in texts if texts.count(text) > 1), None):
        raise BadInput(f"{name} has {twice[:60]} twice; give each value once, under its own name")
    return items


def _plain(point: Flags) -> Flags:
    return {name: plain(value) for name, value in point.items()}


def _setting(common: Flags, point: Flags) -> Setting:
    try:
        return Setting.checked(common | point)
    except BadInput as error:
        raise BadInput(f"with {label(_plain(point))}: {error}" if point else str(error)) from None


def _folder_name(point: Flags, seed: int) -> str:
    """The same in any order of the flags. A digest stands in for what a name cannot hold."""
    stem = "".join(f"{name}={shown(point[name])}," for name in sorted(point))
    safe = re.sub(r"[^\w.+=,-]+", "_", stem, flags=re.ASCII)[:_MAX_STEM]
    if safe != stem:
        safe = f"{safe.rstrip(',')}-{hashlib.sha256(stem.encode()).hexdigest()[:8]},"
    return f"{safe}seed={seed}"


def _result(member: Member) -> SweepRun:
    return SweepRun(
        member.label,
        member.seed,
        member.flags,
        member.folder.path,
        member.models / "best.pt",
        member.summary,
        member.score,
        member.wall_seconds,
        member.error,
    )
