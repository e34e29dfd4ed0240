"""From flags, files and presets to one checked plan. Imports torch only to read a model."""

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c import references
from a3c.config.files import read_crop
from a3c.config.presets import preset, solved_score
from a3c.config.settings import OPTIONS, Settings, flag
from a3c.envs.lookup import EnvSource, find_env
from a3c.envs.task import EnvFactory, Task, choose_backend, inspect_env, inspect_game
from a3c.errors import BadInput
from a3c.experience.replay_files import replay_files
from a3c.runtime import checks, machine

if TYPE_CHECKING:
    from a3c.policy.checkpoint import Checkpoint

_DEFAULTS = Settings()
_FEWEST_GAMES = 4  # for each tester; smaller batches act slowly


@dataclass(frozen=True)
class Plan:
    settings: Settings
    envs: EnvFactory
    start: "Checkpoint | None" = None  # weights to begin with
    resumed: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def task(self) -> Task:
        return self.envs.task

    @property
    def is_inline(self) -> bool:
        """Whether training and testing take turns in the processes that the user started."""
        settings = self.settings
        return not settings.workers or settings.topology == "mpi" or machine.launched_ranks() > 1

    @cached_property
    def testers(self) -> int:
        """Games with images take long, so several processes share a full evaluation."""
        if self.is_inline or not self.task.observations.has_images:
            return 1
        most = min(machine.usable_cores(), self.settings.worker_count, checks.MOST_TESTERS)
        return max(min(most, self.settings.eval_episodes // _FEWEST_GAMES), 1)

    @property
    def games_per_tester(self) -> int:
        return math.ceil(self.settings.eval_episodes / self.testers)

    @property
    def model_folder(self) -> Path:
        return Path(self.settings.save_model_dir, str(self.settings.run_name))


def known_threshold(source: EnvSource) -> float | None:
    score = solved_score(source.name)
    if score is None and source.spec:
        score = source.spec.reward_threshold
    return None if score is None else float(score)


def make_plan(given: dict[str, Any], resume: str | bool = False) -> Plan:
    """`given` holds the user's own settings, parsed. They win over everything else."""
    notes: list[str] = []
    warnings: list[str] = []
    start: Checkpoint | None = None
    inherited: dict[str, Any] = {}
    if resume:
        start, inherited = _resumed(given, resume)
    elif given.get("load"):
        start, inherited = _loaded(given)
        notes.append(f"Starting from the weights in {start.origin}")
    chosen = inherited | given
    if start and chosen["model"] == "auto":
        chosen["model"] = start.settings.model
    if "eval_episodes" in given:  # the user's sample size holds for every evaluation
        chosen["routine_episodes"] = given.get("routine_episodes")

    env = chosen.get("env", _DEFAULTS.env)
    source = find_env(
        env, chosen.get("env_kwargs", {}), from_model=bool(resume) and "env" not in given
    )
    if given.get("env_config") and "crop" not in given and source.atari:
        chosen["crop"] = read_crop(given["env_config"], source.id)
    settings, task = _apply_presets(chosen, source)
    if start:
        _check_same_network(start, settings, task)
    if settings.encoder is not None:
        own = start.find_encoder() if start and "encoder" not in given else settings.encoder
        encoder = references.find(own, "encoder") if isinstance(own, str) else own
        settings = dataclasses.replace(settings, encoder=encoder)

    settings = _place(settings, source, task, given)
    if chosen.get("target_reward") == "solved":
        settings = dataclasses.replace(settings, target_reward=known_threshold(source))
        if settings.target_reward is None:
            warnings.append(f"{source.id} has no known solved score, so there is no target.")
    checks.check_combination(settings, task, source)
    checks.check_machine(settings, task)
    if start and resume:
        notes += _changes(start, settings)
        if limit := start.progress.limit_reached(settings):
            warnings.append(f"The run has already reached its {flag(limit)}; raise it to train on.")
    envs = EnvFactory(source, task, settings.backend, settings.max_episode_length)
    warnings += checks.warnings(settings, task, given)
    return Plan(settings, envs, start, bool(resume), notes, warnings)


def _apply_presets(chosen: dict[str, Any], source: EnvSource) -> tuple[Settings, Task]:
    # An Atari observation depends on the presets; any other env's selects them.
    task = None if source.atari else inspect_env(source)
    traits = task.traits if task else ["image", "atari"]
    if chosen.get("recurrent"):
        traits.append("recurrent")
    preset_for = partial(preset, chosen.get("algo", _DEFAULTS.algo), traits, source.name)
    model = chosen.get("model", "auto")
    if model == "auto":
        model = "small" if "image" in traits else "mlp"
        # A preset's model brings settings that were tuned for that network alone.
        if chosen.get("encoder") is None and not chosen.get("recurrent"):
            model = preset_for(model).get("model", model)
    tuned = preset_for(model)
    settings = Settings(**tuned | chosen | {"model": model})
    return settings, task or inspect_game(source.atari or {}, settings)


def _place(settings: Settings, source: EnvSource, task: Task, given: dict[str, Any]) -> Settings:
    """Settle the back end, the topology and the number of workers."""
    ranks = machine.launched_ranks()
    topology, workers = settings.topology, settings.workers
    if ranks > 1:
        topology = "mpi" if topology == "auto" else topology
        workers = ranks - 1 if topology == "actor-learner" else ranks
        if given.get("workers") not in (None, 0, 1, workers, ranks):
            raise BadInput("under MPI each rank is one worker; drop --workers and use mpiexec -n")
    elif topology == "mpi":
        workers = 1
    else:
        workers = machine.usable_cores() if workers is None else workers
        if topology == "auto":
            topology = "actor-learner" if settings.algo == "impala" and workers else "hogwild"
    backend = choose_backend(settings.backend, source, task)
    return dataclasses.replace(settings, topology=topology, workers=workers, backend=backend)


def _resumed(given: dict[str, Any], resume: str | bool) -> "tuple[Checkpoint, dict[str, Any]]":
    from a3c.policy import library
    from a3c.policy.checkpoint import load_checkpoint

    folder = Path(given.get("save_model_dir", _DEFAULTS.save_model_dir))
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
    start = load_checkpoint(path)
    inherited = {name: getattr(start.settings, name) for name in OPTIONS}
    inherited |= {"run_name": path.parent.name, "save_model_dir": str(folder), "load": False}
    # How the run is launched this time decides these.
    under_mpi, topology = machine.launched_ranks() > 1, inherited["topology"]
    if under_mpi or topology == "mpi":
        inherited["workers"] = None
    if topology == ("hogwild" if under_mpi else "mpi") or given.get("workers") == 0:
        inherited["topology"] = "auto"
    own_env = start.settings.env
    if isinstance(given.get("env"), str) and not library.same_env(given["env"], own_env):
        raise BadInput(f"{path.parent.name} trains on {own_env}; drop --env, or start a new run")
    if given.get("algo", start.settings.algo) != start.settings.algo:
        raise BadInput(
            f"{path.parent.name} has the settings of {start.settings.algo}; drop --algo, or "
            "start a new run from its weights with --load"
        )
    if bool(given.get("her", inherited["her"])) != bool(inherited["her"]) and replay_files(
        path.parent
    ):
        raise BadInput(
            f"the replay buffer saved in {path.parent} suits only the run's own use of --her; "
            "drop the flag, or delete the replay-*.npz files"
        )
    return start, inherited


def _loaded(given: dict[str, Any]) -> "tuple[Checkpoint, dict[str, Any]]":
    from a3c.policy import library

    env = references.name_of(given.get("env", _DEFAULTS.env))
    folder = given.get("load_model_dir") or given.get("save_model_dir", _DEFAULTS.save_model_dir)
    path = library.find_model(Path(folder), "last.pt", env)
    start = library.open_model(path, env, given.get("env_config"))
    kept = [name for name, option in OPTIONS.items() if option.shapes_network]
    return start, {
        name: getattr(start.settings, name) for name in (*kept, "normalize_values", "env_kwargs")
    }


def _check_same_network(start: "Checkpoint", settings: Settings, task: Task) -> None:
    for name, option in OPTIONS.items():
        old, new = getattr(start.settings, name), getattr(settings, name)
        # A3C, PPO and IMPALA train the same network; the weights' shapes judge an encoder.
        exempt = name == "encoder" or (
            name == "algo" and not settings.off_policy and not start.settings.off_policy
        )
        if option.shapes_network and old != new and not exempt:
            raise BadInput(
                f"{flag(name)} {new} would change the network in {start.origin}, which has {old}; "
                "drop the flag or start a new run"
            )
    if not task.fits(start.task):
        raise BadInput(
            f"this env's observations or actions differ from those that {start.origin} was "
            "trained on; keep --env and --env-kwargs as they were, or start a new run"
        )


def _changes(start: "Checkpoint", settings: Settings) -> list[str]:
    from a3c.policy.checkpoint import plain_settings

    old, new = plain_settings(start.settings), plain_settings(settings)
    return [f"Resuming {settings.run_name} at {start.progress.steps:,} steps"] + [
        f"Changed {flag(name)} from {old[name]} to {new[name]}"
        for name in OPTIONS
        if old[name] != new[name] and name != "load"
    ]
