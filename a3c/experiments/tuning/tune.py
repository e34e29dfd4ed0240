"""A hyperparameter search, followed by a check of its best trials on new seeds."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c import references
from a3c.config import values
from a3c.config.opponents import PAST, SELF
from a3c.errors import BadInput, TrainingFailed
from a3c.experiments.analysis.compare import compare_groups
from a3c.experiments.analysis.comparison import Comparison
from a3c.experiments.analysis.ranking import MIN_SEEDS, Target
from a3c.experiments.arguments import checked, warn
from a3c.experiments.labels import label
from a3c.experiments.launch import batch
from a3c.experiments.launch.job import Folders, Job
from a3c.experiments.launch.progress import say
from a3c.experiments.launch.request import LIMITS, MAX_RUNS, TARGETS, Flags, Variant, read_request
from a3c.experiments.launch.slurm.options import SlurmOptions
from a3c.experiments.launch.slurm.pool import read_slurm
from a3c.experiments.tasks import mixed_tasks_note
from a3c.experiments.tuning.space import Space, default_space, read_space
from a3c.planning.planner import ADAPTED
from a3c.reporting.runs import INCIDENTAL, Run, learning_settings, plain
from a3c.reporting.text import Row
from a3c.storage import refusing_open_files, write_atomically

DEFAULTS = "defaults"
_FINALISTS = 2  # the best trials, which are trained again on new seeds
_NEW_SEEDS = 1_000_000  # their offset from the first trial's seed, beyond any trial's


@dataclass(frozen=True)
class TuneResult:
    best: dict[str, Any]  # as keywords of `a3c.train`
    best_file: Path
    beats_defaults: bool  # significantly, on the new seeds
    verdict: str
    trials: list[Row]
    comparison: Comparison  # the best trials and the defaults on the new seeds


def tune(
    name: str,
    *,
    trials: int,
    search: Mapping[str, Any] | None = None,
    confirm_seeds: int = MIN_SEEDS,
    prune: bool = True,
    storage: str | None = None,
    config: str | Path | None = None,
    slurm: bool | Mapping[str, Any] | None = None,
    **settings: Any,
) -> TuneResult:
    """Search for good settings. The same call again resumes the study.

    Args:
        name: the study and its runs go in logs/NAME/.
        trials: the size of the whole study, over all processes that share it.
        search: for each setting `(low, high)`, `(low, high, "log")` or a list of choices. The
            default is a range around each of the algorithm's presets.
        confirm_seeds: new seeds on which the two best trials and the defaults are compared.
        prune: stop poor trials early.
        storage: a database URL that several machines share. The default is a local SQLite file.
        config: a file of settings, as in `train`.
        slurm: True runs each trial as a Slurm job. A dict does too, and holds options of sbatch.
        settings: the keywords of `train`.

    Returns:
        The best settings, also written to logs/NAME/best.toml, and the evidence for them.
    """
    # Optuna is an extra.
    from a3c.experiments.tuning.search import Search
    from a3c.experiments.tuning.study import Study, guarded, local_storage

    name = checked("name", name, values.run_name)
    trials = checked("trials", trials, values.count(1, MAX_RUNS))
    confirm_seeds = checked("confirm_seeds", confirm_seeds, values.count(1, 100))
    prune = checked("prune", prune, values.boolean)
    given, options = read_request(settings, config, [])
    if not any(given.get(limit) for limit in LIMITS):
        raise BadInput("each trial needs a limit; give one, such as --max-steps 200k")
    # Trials that stopped at a target could not be ranked against each other.
    flags = {key: value for key, value in given.items() if key not in TARGETS}
    folders, quiet = batch.find_folders(name, flags), bool(flags.get("quiet"))
    is_remote = bool(cluster := read_slurm(slurm, folders))
    base, target = Variant.checked(flags, is_remote), _target(Variant.checked(given, is_remote))
    if not base.plan.settings.tester.eval_episodes:
        raise BadInput("trials are ranked by their tests; drop --eval-episodes 0")
    plan = base.plan
    if (opponent := plan.settings.agents.eval_opponent) in (PAST, SELF):
        raise BadInput(
            f"--eval-opponent {opponent} differs from trial to trial, so it cannot rank them; "
            "name a model or a function"
        )
    space = read_space(search, plan, options) if search else default_space(plan, options, given)
    extremes = _extremes(space, flags, is_remote)
    defaults = {key: plan.settings.flat[key] for key in space}
    first = {key: x for key in space if (x := space[key].nearest(defaults[key])) is not None}
    if search and any(plan.settings.flat.get(ADAPTED[x]) for x in space if x in ADAPTED):
        defaults = {}  # the user means fixed values, so no point of this space is the defaults
    definition = learning_settings(base.flags) | {"search": label(dict(sorted(space.items())))}

    with guarded():
        with batch.claimed(folders, wait=True):  # two processes cannot both create the tables
            study = Study(name, storage or local_storage(folders.logs), definition, first, prune)
            study.bind_env(base.setting["env_digest"])
        mixed = mixed_tasks_note([variant.setting for variant in (base, *extremes)])
        for warning in filter(None, (*plan.warnings, mixed)):
            warn(warning)
        say(f"Searching {definition['search']}", quiet)
        growth = sum(max(variant.env_indices - base.env_indices, 0) for variant in extremes)
        Search(study, folders, flags, base, space, defaults, base.env_indices + growth).run(
            trials, quiet, cluster
        )
        table = study.table(space)
    say(_cost(table), quiet)

    candidates = _candidates(table, defaults)
    # A second process on this machine waits here, and then finds the runs done.
    with batch.claimed(folders / "confirm", wait=True):
        comparison = _confirm(
            folders / "confirm", flags, candidates, confirm_seeds, target, cluster
        )
        winner = comparison[0]["label"]
        clear, verdict = _verdict(comparison, candidates[winner])
        best = {"workers": 0} | given | candidates[winner]
        best = {key: value for key, value in best.items() if key not in INCIDENTAL}
        with refusing_open_files():
            write_atomically(folders.logs / "best.toml", _toml(best).encode())
    say(f"\n{comparison}\n\n{verdict}", quiet)
    return TuneResult(best, folders.logs / "best.toml", clear, verdict, table, comparison)


def _target(variant: Variant) -> Target | None:
    limits = variant.plan.settings.limits
    if limits.target_reward is not None:
        return "reward_mean", limits.target_reward
    return None if limits.target_success is None else ("success_rate", limits.target_success)


def _extremes(space: Space, flags: Flags, is_remote: bool) -> list[Variant]:
    """Plan a run at each end of each dimension. Raises `BadInput` if one cannot work."""
    if not space:
        raise BadInput("the flags leave nothing to search; name a setting with --search")
    points = [{name: value} for name, dimension in space.items() for value in dimension.extremes]
    return [Variant.checked(flags, is_remote, **point) for point in points]


def _cost(table: list[Row]) -> str:
    states = [row["state"] for row in table]
    counts = ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states)))
    return f"The study's trials: {counts}; {sum(row.get('steps', 0) for row in table):,} steps."


def _candidates(table: list[Row], defaults: Flags) -> dict[str, Flags]:
    """The defaults and the best distinct trials, each with the settings that it changes."""
    ranked = sorted((row for row in table if row["state"] == "done"), key=lambda x: -x["value"])
    if not ranked:
        error = next((row["error"] for row in table if row.get("error")), "all were pruned")
        raise TrainingFailed(f"no trial finished ({error}); fix the cause, and raise --trials")
    finalists: dict[str, Flags] = {}
    for row in ranked:
        is_new = row["settings"] not in (defaults, *finalists.values())
        if is_new and len(finalists) < _FINALISTS:
            finalists[f"trial {row['number']}"] = row["settings"]
    return {DEFAULTS: {}} | finalists


def _confirm(
    folders: Folders,
    flags: Flags,
    candidates: dict[str, Flags],
    seeds: int,
    target: Target | None,
    slurm: SlurmOptions | None,
) -> Comparison:
    groups = {}
    for title, changes in candidates.items():
        variant = Variant.checked(flags | changes, bool(slurm))
        first = variant.plan.settings.processes.seed + _NEW_SEEDS
        groups[title] = [
            Job(folders, f"{title.replace(' ', '-')},seed={x}", title, variant, x)
            for x in (seed % 2**32 for seed in range(first, first + seeds))
        ]
    jobs = [job for group in groups.values() for job in group]
    title = "The best trials and the defaults on new seeds"
    batch.finish(folders, jobs, title, bool(flags.get("quiet")), slurm)
    # A candidate that failed on any seed is left out: its other seeds would overrate it.
    complete = {
        title: [Run(job.folder.path) for job in group]
        for title, group in groups.items()
        if not any(job.error for job in group)
    }
    if not complete:
        raise TrainingFailed("each candidate failed on a new seed; fix the cause and try again")
    return Comparison([compare_groups(complete, target)])


def _verdict(comparison: Comparison, changes: Flags) -> tuple[bool, str]:
    """Whether the top row significantly beat the defaults, and a message that says so."""
    top, shown = comparison[0], label(changes)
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
    """The settings as TOML. Code that cannot be imported by name is commented out."""

    def written(value: Any) -> str:
        # TOML has no null, so None and dicts are written as the text that their flags take.
        as_text = json.dumps(value) if isinstance(value, dict) else value
        return json.dumps("none" if value is None else as_text, ensure_ascii=False)

    lines = []
    for name, value in settings.items():
        code = value if name == "wrapper" else [value] * callable(value)
        unnamed = any(re.match(r"__main__:|\S*<", references.name_of(x)) for x in code)
        lines.append(f"{'# pass from Python: ' * unnamed}{name} = {written(plain(value))}\n")
    return "".join(lines)
