"""A search for good settings, and the check of its leaders on seeds that it never saw."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c import references
from a3c.config import values
from a3c.errors import BadInput, TrainingFailed
from a3c.experiments.analysis.compare import MIN_SEEDS, Target, compare_groups
from a3c.experiments.analysis.comparison import Comparison
from a3c.experiments.analysis.results import Result
from a3c.experiments.labels import INCIDENTAL, label
from a3c.experiments.launch import batch
from a3c.experiments.launch.board import say, warn
from a3c.experiments.launch.member import Home, Member
from a3c.experiments.launch.request import (
    LIMITS,
    MAX_RUNS,
    TARGETS,
    Flags,
    Setting,
    checked,
    plain,
    read_request,
    recorded,
)
from a3c.experiments.tuning.search import SEEDS, Search
from a3c.experiments.tuning.space import Space, default_space, read_space
from a3c.planning.planner import ADAPTED
from a3c.reporting.text import Row
from a3c.storage import write_atomically

DEFAULTS = "defaults"
_LEADERS = 2
_NEW_SEEDS = 1_000_000  # from the first trial's seed, and so beyond any trial's


@dataclass(frozen=True)
class TuneResult:
    best: dict[str, Any]  # as keywords of `a3c.train`
    best_file: Path
    beats_defaults: bool  # clearly, on the new seeds
    verdict: str
    trials: list[Row]
    comparison: Comparison  # the leaders and the defaults on the new seeds


def tune(
    name: str,
    *,
    trials: int,
    search: Mapping[str, Any] | None = None,
    confirm_seeds: int = MIN_SEEDS,
    prune: bool = True,
    storage: str | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TuneResult:
    """Search until the study has that many trials. The other keywords are those of `train`.

    A value of `search` is `(low, high)`, `(low, high, "log")` or a list of choices.
    """
    from a3c.experiments.tuning.study import Study, guarded, local_storage  # Optuna is an extra

    name = checked("name", name, values.run_name)
    trials = checked("trials", trials, values.count(1, MAX_RUNS))
    confirm_seeds = checked("confirm_seeds", confirm_seeds, values.count(1, 100))
    prune = checked("prune", prune, values.boolean)
    given, options = read_request(settings, config, [])
    if not any(given.get(limit) for limit in LIMITS):
        raise BadInput("each trial needs a limit; give one, such as --max-steps 200k")
    # Trials that stopped at a target could not be ranked against each other.
    flags = {key: value for key, value in given.items() if key not in TARGETS}
    base, target = Setting.checked(flags), _target(given)
    if not base.plan.settings.tester.eval_episodes:
        raise BadInput("trials are ranked by their tests; drop --eval-episodes 0")
    space = (
        read_space(search, base.plan, options)
        if search
        else default_space(base.plan, options, given)
    )
    _check_space(space, flags)
    home, quiet = batch.find_home(name, flags), bool(flags.get("quiet"))
    defaults = {key: base.plan.settings.flat[key] for key in space}
    first = {key: x for key in space if (x := space[key].nearest(defaults[key])) is not None}
    if search and any(base.plan.settings.flat.get(ADAPTED[x]) for x in space if x in ADAPTED):
        defaults = {}  # the user means fixed values, so no point of this space is the defaults
    definition = recorded(base.flags) | {"search": label(dict(sorted(space.items())))}

    with guarded():
        with batch.claimed(home, wait=True):  # two processes cannot both create the tables
            study = Study(name, storage or local_storage(home.logs), definition, first, prune)
        for warning in base.plan.warnings:
            warn(warning)
        say(f"Searching {definition['search']}", quiet)
        Search(study, home, flags, base, space, defaults).run(trials, quiet)
        table = study.table(space)
    say(_cost(table), quiet)

    candidates = _candidates(table, defaults)
    # A second process on this machine waits here, and then finds the runs done.
    with batch.claimed(home / "confirm", wait=True):
        comparison = _confirm(home / "confirm", flags, candidates, confirm_seeds, target)
        winner = comparison[0]["label"]
        clear, verdict = _verdict(comparison, candidates[winner])
        best = {"workers": 0} | given | candidates[winner]
        best = {key: value for key, value in best.items() if key not in INCIDENTAL}
        write_atomically(home.logs / "best.toml", _toml(best).encode())
    say(f"\n{comparison}\n\n{verdict}", quiet)
    return TuneResult(best, home.logs / "best.toml", clear, verdict, table, comparison)


def _target(given: Flags) -> Target | None:
    limits = Setting.checked(given).plan.settings.limits
    if limits.target_reward is not None:
        return "reward_mean", limits.target_reward
    return None if limits.target_success is None else ("success_rate", limits.target_success)


def _check_space(space: Space, flags: Flags) -> None:
    if not space:
        raise BadInput("the flags leave nothing to search; name a setting with --search")
    for name, dimension in space.items():
        for value in dimension.extremes:
            try:
                Setting.checked(flags | {name: value})
            except BadInput as error:
                raise BadInput(f"with {label({name: plain(value)})}: {error}") from None


def _cost(table: list[Row]) -> str:
    states = [row["state"] for row in table]
    counts = ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states)))
    return f"The study's trials: {counts}; {sum(row.get('steps', 0) for row in table):,} steps."


def _candidates(table: list[Row], defaults: Flags) -> dict[str, Flags]:
    """The defaults and the leaders, each with what it changes."""
    ranked = sorted((row for row in table if row["state"] == "done"), key=lambda x: -x["value"])
    if not ranked:
        error = next((row["error"] for row in table if row.get("error")), "all were pruned")
        raise TrainingFailed(f"no trial finished ({error}); fix the cause, and raise --trials")
    leaders: dict[str, Flags] = {}
    for row in ranked:
        is_new = row["settings"] not in (defaults, *leaders.values())
        if is_new and len(leaders) < _LEADERS:
            leaders[f"trial {row['number']}"] = row["settings"]
    return {DEFAULTS: {}} | leaders


def _confirm(
    home: Home, flags: Flags, candidates: dict[str, Flags], seeds: int, target: Target | None
) -> Comparison:
    groups = {}
    for title, changes in candidates.items():
        setting = Setting.checked(flags | changes)
        first = setting.plan.settings.processes.seed + _NEW_SEEDS
        groups[title] = [
            Member(home, f"{title.replace(' ', '-')},seed={x}", title, setting, x)
            for x in (seed % SEEDS for seed in range(first, first + seeds))
        ]
    members = [member for group in groups.values() for member in group]
    title = "The leaders and the defaults on new seeds"
    batch.finish(home, members, title, bool(flags.get("quiet")))
    # Judging a setting by the seeds that it survived would flatter it.
    sound = {
        title: [result for x in group if (result := Result.read(x.folder.path))]
        for title, group in groups.items()
        if not any(member.error for member in group)
    }
    if not sound:
        raise TrainingFailed("each leader failed on a new seed; fix the cause and run this again")
    return compare_groups(sound, target)


def _verdict(comparison: Comparison, changes: Flags) -> tuple[bool, str]:
    top, shown = comparison[0], label({name: plain(value) for name, value in changes.items()})
    defaults = next((row for row in comparison if row["label"] == DEFAULTS), None)
    if defaults is top:
        return False, "The defaults were as good as anything found, so best.toml keeps them."
    holds = f"best.toml holds {top['label']}: {shown}"
    if defaults is None:
        return True, f"The defaults failed on a new seed.\n{holds}"
    if defaults["clear"]:
        return True, f"The search beat the defaults on new seeds.\n{holds}"
    return False, (
        "The defaults were as good, as far as these seeds can tell; see --confirm-seeds.\n"
        f"For its higher score, {holds}"
    )


def _toml(settings: Flags) -> str:
    def written(value: Any) -> str:
        # TOML has no null, and a flag's own parser reads these two as text.
        as_text = json.dumps(value) if isinstance(value, dict) else value
        return json.dumps("none" if value is None else as_text, ensure_ascii=False)

    lines = []
    for name, value in settings.items():
        code = value if name == "wrapper" else [value] * callable(value)
        unnamed = any(re.match(r"__main__:|\S*<", references.name_of(x)) for x in code)
        lines.append(f"{'# pass from Python: ' * unnamed}{name} = {written(plain(value))}\n")
    return "".join(lines)
