"""What a run takes over from a saved one: everything with --resume, and with --load its
network, its task and its place in the schedules.
"""

import inspect
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from a3c import references
from a3c.algorithms import ALGORITHMS
from a3c.algorithms.lookup import as_setting, find_algorithm, options_for
from a3c.config.options import Options, flag
from a3c.config.settings import DEFAULTS, Settings
from a3c.config.sources import RECORD_KEYS, Choices, Source
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.models import library
from a3c.models.checkpoint import Checkpoint, load_checkpoint
from a3c.planning.request import Request
from a3c.reporting.fingerprint import env_digest
from a3c.reporting.identity import same_run
from a3c.reporting.run_folder import RunFolder
from a3c.rules import measurements
from a3c.rules.advantages import RunningAdvantageStd
from a3c.rules.centering import RewardNormalization
from a3c.rules.discount import AdaptiveDiscount
from a3c.runtime.plan import Plan
from a3c.runtime.topology import TOPOLOGIES

_LABEL = "the saved run"
# These define the task too, so --load keeps those that the user had chosen.
_TASK_SETTINGS = (
    *("max_episode_length", "action_mask", "gamma", "adaptive_gamma", "her", "clip_rewards"),
    *("episodic_life", "noop_max", "fire_reset", "eval_greedy", "eval_temperature"),
)
_SCHEDULES = "ramp_steps", "decay_steps", "exploration_steps"


def starting_point(request: Request) -> tuple[Checkpoint | None, Choices]:
    """The model that the run starts from, if any, and the settings that come with it."""
    if request.resume:
        return _resume(request.common, request.resume, request.ranks)
    return _load(request.common) if request.common.get("load") else (None, Choices())


def _resume(given: dict[str, Any], resume: str | bool, ranks: int) -> tuple[Checkpoint, Choices]:
    path = _last_model(given, resume)
    name, start = path.parent.name, load_checkpoint(path)
    own_env, own_algo = start.settings.environment.env, start.settings.algo
    if isinstance(given.get("env"), str) and not library.same_env(given["env"], own_env):
        raise BadInput(f"{name} trains on {own_env}; drop --env, or start a new run")
    algo = as_setting(find_algorithm(given["algo"])) if "algo" in given else None
    # The user's own algorithm may have moved to another module, so only its weights are checked.
    if algo not in (None, own_algo) and (algo in ALGORITHMS or own_algo in ALGORITHMS):
        raise BadInput(
            f"{name} has the settings of {own_algo}; drop --algo, or "
            "start a new run from its weights with --load"
        )
    logs = Path(given.get("log_dir", start.settings.files.log_dir), name)
    if (config := RunFolder(logs).read_config()) and not same_run(config, start):
        raise BadInput(
            f"{logs} and {path.parent} belong to two different runs; give the --log-dir that "
            "holds this model's logs, or an empty one"
        )
    start = start.resolved(algo, given.get("encoder"))
    old, origins = _settings_of(start), start.settings.flat["origins"]
    here = {"run_name": name, "save_model_dir": str(path.parent.parent), "load": False}
    here["keep_curriculum"] = True
    choices = Choices.from_origins(old | here, origins, _LABEL)
    # The workers and the topology are chosen again if the run is now launched in another way.
    same_launcher = any(x.name == old["topology"] and x.uses_mpi == (ranks > 1) for x in TOPOLOGIES)
    if ranks > 1 or not same_launcher:
        choices.pop("workers", None)
    if not same_launcher or given.get("workers") == 0:
        choices.pop("topology", None)
    return start, choices


def _last_model(given: dict[str, Any], resume: str | bool) -> Path:
    """The last.pt of the run that --resume means."""
    folder = Path((DEFAULTS | given)["save_model_dir"])
    name = resume if isinstance(resume, str) else given.get("run_name")
    env = references.name_of(given["env"]) if "env" in given else None
    path = folder / name / "last.pt" if name else library.newest_model(folder, "*/last.pt", env)
    if path is None or not path.exists():
        which = f" named {name!r}" if name else f" of {env}" if env else ""
        raise BadInput(
            f"there is no run{which} to resume in {folder}; give --resume a name that "
            "'a3c models' lists, or name another folder with --save-model-dir"
        )
    if given.get("run_name") not in (None, path.parent.name):
        raise BadInput("a resumed run keeps its name; drop --run-name, or use --load for a new run")
    return path


def _load(given: dict[str, Any]) -> tuple[Checkpoint, Choices]:
    chosen = DEFAULTS | given
    env = references.name_of(chosen["env"])
    names_env = "env" in given or chosen["load"] is True  # --load alone means the default env
    folder = Path(chosen["load_model_dir"] or chosen["save_model_dir"])
    if chosen["load"] is True:
        path = library.find_model(folder, "last.pt", env)
    elif not (path := Path(chosen["load"])).exists() and (folder / path).exists():
        path = folder / path
    start = library.open_model(path, env if names_env else None, chosen["env_config"])
    trained_with = start.settings.algo
    start = start.resolved(given.get("algo"), given.get("encoder"))
    old, options = _settings_of(start), options_for(find_algorithm(start.settings.algo))
    kept = {k: x for k, x in old.items() if options[k].shapes_network or options[k].kept_by_load}
    asked = start.settings.flat.get("origins", {}).get("asked", {})
    kept |= {name: old[name] for name in _TASK_SETTINGS if name in asked}
    kept |= {} if names_env else {"env": old["env"]}
    choices = Choices().set(kept, Source.REMEMBERED, _LABEL)
    if names_env and not is_same_env(chosen["env"], start):
        del choices["env_kwargs"]
        # The old env's curriculum, and what the rules measured about it, do not hold for this one.
        unmeasured = dict(measurements.INITIAL_STATE)
        for rule in RewardNormalization, AdaptiveDiscount, RunningAdvantageStd:
            unmeasured |= rule.initial_state
        start = replace(start, rules=start.rules | unmeasured, env_calls=())
    elif references.name_of(old["algo"]) == trained_with:
        position = old["schedule_start"] + start.progress.steps
        choices.set({"schedule_start": position}, Source.PRESET, _LABEL)
    return start, choices


def restart_schedules(loaded: Choices, given: dict[str, Any]) -> None:
    """A user who gives a schedule with --load wants it from its beginning."""
    if any(map(given.get, _SCHEDULES)):
        loaded.pop("schedule_start", None)


def has_other_env(start: Checkpoint, plan: Plan) -> bool:
    """Whether a run is resumed with another class or factory, or with one that was edited."""
    files, source = plan.settings.files, plan.envs.source
    old, new = references.name_of(start.settings.environment.env), source.id
    if "<" not in old + new and not library.same_env(old, new):
        return True
    if old == new and "<" in new:  # the very same object
        return False
    config = RunFolder(Path(files.log_dir, str(files.run_name))).read_config()
    return "env_digest" in config and config["env_digest"] != env_digest(source)


def takes_keywords(env: Any, names: Iterable[str]) -> bool:
    """Whether a class or factory can be called with these keywords."""
    try:
        inspect.signature(env).bind_partial(**dict.fromkeys(names))
    except TypeError:
        return False
    return True


def is_same_env(env: Any, model: Checkpoint) -> bool:
    """A lambda has no lasting name. It counts as the model's if it takes the model's keywords."""
    trained = model.settings.environment
    new, old = (re.sub(r"<[0-9a-f]{8}>", "", references.name_of(x)) for x in (env, trained.env))
    if callable(env) and "<" in new and not takes_keywords(env, trained.env_kwargs):
        return False
    return library.same_env(new, old)


def check_same_network(start: Checkpoint, settings: Settings, task: Task, options: Options) -> None:
    """Refuse settings or spaces that the saved weights cannot serve.

    Another algorithm or encoder is allowed here, and is refused later if the weights do not fit.
    """
    for name, old in _settings_of(start).items():
        new = settings.flat[name]
        if options[name].shapes_network and old != new and name != "encoder":
            raise BadInput(
                f"{flag(name)} {new} would change the network in {start.origin}, which has {old}; "
                "drop the flag or start a new run"
            )
    if not task.fits(start.task):
        raise BadInput(
            f"this env's observations or actions differ from those that {start.origin} was "
            "trained on; give an --env and --env-kwargs with the same spaces, or start a new run"
        )


def describe_start(plan: Plan) -> list[str]:
    """Opening lines that say where the run starts from, and which settings have changed."""
    if not plan.start:
        return []
    old, new = plan.start.settings.to_plain(), plan.settings.to_plain()
    if not plan.resumed:
        task = [f"{flag(x)} {new[x]}" for x in ("env_kwargs", "max_episode_length") if new[x]]
        return [", with ".join([f"Starting from the weights in {plan.start.origin}", *task])]
    return [f"Resuming {new['run_name']} at {plan.start.progress.steps:,} steps"] + [
        f"Changed {flag(name)} from {old[name]} to {new[name]}"
        for name in _settings_of(plan.start)
        if old[name] != new[name] and name not in ("load", "keep_curriculum")
    ]


def describe_deleted_rules(request: Request, start: Checkpoint | None) -> list[str]:
    """A line for a resumed or copied run that had rules which no longer exist."""
    resumed = start.settings.flat if start and request.resume else {}
    if names := resumed.get("deleted_rules") or request.deleted_rules:
        return [f"This run goes on without {' and '.join(names)}, which this release has deleted"]
    return []


def _settings_of(model: Checkpoint) -> dict[str, Any]:
    return {name: x for name, x in model.settings.flat.items() if name not in RECORD_KEYS}
