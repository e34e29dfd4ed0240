"""What a run takes over from a saved one: everything with --resume, the network with --load."""

from pathlib import Path
from typing import Any

from a3c import references
from a3c.algorithms import ALGORITHMS
from a3c.algorithms.lookup import as_setting, find_algorithm, options_for
from a3c.config.options import Options, flag
from a3c.config.settings import Settings
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.experience.replay_files import replay_files
from a3c.models import library
from a3c.models.checkpoint import Checkpoint, load_checkpoint
from a3c.planning.origins import Origins
from a3c.runtime.topologies.table import TOPOLOGIES

_DEFAULTS = Settings().flat


def resumed(
    given: dict[str, Any], resume: str | bool, ranks: int
) -> tuple[Checkpoint, dict[str, Any], set[str]]:
    """The model, the settings that carry over, and those of them that nobody asked for."""
    path = _last_model(given, resume)
    name, start = path.parent.name, load_checkpoint(path)
    own_env, own_algo = start.settings.environment.env, start.settings.algo
    if isinstance(given.get("env"), str) and not library.same_env(given["env"], own_env):
        raise BadInput(f"{name} trains on {own_env}; drop --env, or start a new run")
    algo = as_setting(find_algorithm(given["algo"])) if "algo" in given else None
    # The user's own algorithm may have moved; its weights then judge it.
    if algo not in (None, own_algo) and (algo in ALGORITHMS or own_algo in ALGORITHMS):
        raise BadInput(
            f"{name} has the settings of {own_algo}; drop --algo, or "
            "start a new run from its weights with --load"
        )
    origins = Origins.read(start.settings.flat)
    start = start.resolved(algo, given.get("encoder"))
    inherited = start.settings.flat | {
        "run_name": name,
        "save_model_dir": str(path.parent.parent),
        "load": False,
    }
    if bool(given.get("her", inherited["her"])) != bool(inherited["her"]) and replay_files(
        path.parent
    ):
        raise BadInput(
            f"the replay buffer saved in {path.parent} suits only the run's own use of --her; "
            "drop the flag, or delete the replay-*.npz files"
        )
    # How the run is launched this time decides these.
    under_mpi = ranks > 1
    launches = {x.uses_mpi for x in TOPOLOGIES if x.name == inherited["topology"]}
    if under_mpi or under_mpi not in launches:
        inherited["workers"] = None
    if under_mpi not in launches or given.get("workers") == 0:
        inherited["topology"] = "auto"
    if origins is None:  # an older file keeps its values
        return start, inherited, set()
    inherited = {name: x for name, x in inherited.items() if name not in origins.machine}
    return start, inherited, inherited.keys() - origins.asked.keys()


def _last_model(given: dict[str, Any], resume: str | bool) -> Path:
    folder = Path(given.get("save_model_dir", _DEFAULTS["save_model_dir"]))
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


def loaded(given: dict[str, Any]) -> tuple[Checkpoint, dict[str, Any]]:
    chosen = _DEFAULTS | given
    env = references.name_of(chosen["env"])
    folder = Path(chosen["load_model_dir"] or chosen["save_model_dir"])
    if chosen["load"] is True:
        start = library.open_model(
            library.find_model(folder, "last.pt", env), env, chosen["env_config"]
        )
    else:
        path = Path(chosen["load"])
        path = folder / path if not path.exists() and (folder / path).exists() else path
        start = library.open_model(path, env if "env" in given else None, chosen["env_config"])
    start = start.resolved(given.get("algo"), given.get("encoder"))
    options = options_for(find_algorithm(start.settings.algo))
    inherited = {
        name: value
        for name, value in start.settings.flat.items()
        if options[name].shapes_network or options[name].kept_by_load
    }
    own_env = start.settings.environment.env
    if "env" not in given and chosen["load"] is not True:
        inherited["env"] = own_env
    elif not library.same_env(env, own_env):
        del inherited["env_kwargs"]
    return start, inherited


def check_same_network(start: Checkpoint, settings: Settings, task: Task, options: Options) -> None:
    """Another algorithm or encoder is judged later, by whether the weights fit."""
    for name, old in start.settings.flat.items():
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


def describe_resumption(start: Checkpoint, settings: Settings) -> list[str]:
    old, new = start.settings.to_plain(), settings.to_plain()
    return [f"Resuming {settings.files.run_name} at {start.progress.steps:,} steps"] + [
        f"Changed {flag(name)} from {old[name]} to {new[name]}"
        for name in old
        if old[name] != new[name] and name != "load"
    ]
