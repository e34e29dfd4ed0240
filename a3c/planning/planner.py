"""Settling every setting: presets, then a saved run, then the user's own, then each `auto`."""

import dataclasses
from typing import Any

from a3c import references
from a3c.algorithms.base import Algorithm
from a3c.algorithms.lookup import as_setting, find_algorithm, options_for
from a3c.algorithms.presets import merged, preset_tables
from a3c.compat import settings as rl_a3c
from a3c.config.options import Options, flag
from a3c.config.settings import UNCHANGED_FRAMES, Settings
from a3c.config.values import shown
from a3c.envs.backends import BACKENDS, choose_backend
from a3c.envs.factory import EnvFactory
from a3c.envs.inspection import inspect_env, inspect_game
from a3c.envs.lookup import EnvSource, find_source
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.planning import checks, resources, saved, scaling
from a3c.planning.origins import Origins
from a3c.planning.request import Layers, Request
from a3c.runtime.plan import Plan
from a3c.runtime.topologies.base import Topology
from a3c.runtime.topologies.table import choose_topology

# A value for one of these turns off the rule that adapts it.
ADAPTED = {"gamma": "adaptive_gamma", "gae_lambda": "adaptive_lambda"}
_DEFAULTS = Settings().flat
_AUTOMATIC = {"workers": None, "topology": "auto", "backend": "auto"}


def make_plan(request: Request) -> Plan:
    start, inherited, unasked = None, dict[str, Any](), set[str]()
    if request.resume:
        start, inherited, unasked = saved.resumed(request.common, request.resume, request.ranks)
    elif request.common.get("load"):
        start, inherited = saved.loaded(request.common)
    algorithm = find_algorithm((_DEFAULTS | inherited | request.common)["algo"])
    options = options_for(algorithm)
    asked, copied = request.asked_and_copied(options)
    given = merged(asked)
    chosen = inherited | merged(copied) | given
    if not request.copies_all:
        unasked = (unasked | merged(copied).keys()) - given.keys()
    if start and chosen["model"] == "auto":
        chosen["model"] = start.settings.network.model
    for name, switch in ADAPTED.items():
        if name in given or (request.copies_all and name in chosen):
            chosen[switch] = given.get(switch, False)
    if "eval_episodes" in given:  # the user's sample size holds for every evaluation
        chosen["routine_episodes"] = given.get("routine_episodes")
    if "eval_every_steps" in given:  # it promises the weights of those very steps
        chosen.setdefault("eval_average", 0.0)

    environment = Settings(**chosen).environment
    source = find_source(
        environment, {*given, *["env"] * ("env" not in inherited)} if start else None
    )
    if given.get("env_config") and "crop" not in given and source.atari:
        chosen["crop"] = rl_a3c.read_crop(given["env_config"], source.id)
    # An Atari observation depends on the presets; any other env's selects them.
    task = None
    if not source.atari:
        chosen = UNCHANGED_FRAMES | chosen
        task = inspect_env(source, Settings(**chosen))
        task = task.read_as(start.task) if start else task
        if task.vector_size:
            chosen["envs_per_worker"] = task.vector_size
            unasked.discard("envs_per_worker")
    model, presets = _presets(algorithm, chosen, source, task.traits if task else None)
    defaults = {name: option.default for name, option in options.items()}
    settings = Settings(**defaults | merged(presets) | chosen | {"model": model})
    colour = rl_a3c.needs_colour(settings.network)
    task = task or inspect_game(source, settings, colour)
    if start:
        saved.check_same_network(start, settings, task, options)

    notes: list[str] = []
    fixed = chosen.keys() - unasked
    automatic = {name for name, auto in _AUTOMATIC.items() if settings.flat[name] == auto}
    tuned_envs = (defaults | merged(presets))["envs_per_worker"]

    def plan_with(workers: int | None) -> tuple[Plan, dict[str, int]]:
        counted = settings.replace(workers=workers)
        settled, topology = _settle(counted, algorithm, source, task, given, request.ranks)
        backend = BACKENDS[settled.environment.backend]
        envs = EnvFactory.checked(source, task, backend, settled.environment)
        plan = Plan(settled, envs, topology, start, bool(request.resume))
        rule = scaling.scaled(plan, fixed, tuned_envs)
        return dataclasses.replace(plan, settings=settled.replace(**rule)), rule

    workers = settings.processes.workers
    if workers is None and request.ranks == 1:
        workers, notes = scaling.default_workers(
            None if "envs_per_worker" in fixed else settings.rollouts.envs_per_worker,
            lambda count: resources.has_memory_for(plan_with(count)[0]),
        )
    plan, rule = plan_with(workers)
    settings = plan.settings
    checks.check_combination(plan)
    resources.check_machine(plan)

    if start and plan.resumed:
        notes += saved.describe_resumption(start, settings)
    elif start:
        notes += [f"Starting from the weights in {start.origin}"]
    layers = {f"the preset {name}": table for name, table in presets.items()}
    layers |= {"the saved run": inherited, **copied}
    layers |= {f"the rule for {plan.workers} workers": rule, **asked}
    notes += _origins(layers, plan, options, rule)
    own = fixed & {*given, *inherited, *merged(copied)}
    origins = Origins.of(settings, own, automatic | rule.keys(), options)
    spoken = asked["your flags"] if request.copies_all else given
    warnings = list(checks.warnings(plan, {name: given[name] for name in spoken}))
    return dataclasses.replace(
        plan, notes=notes, warnings=warnings, origins=dataclasses.asdict(origins)
    )


def _presets(
    algorithm: type[Algorithm], chosen: dict[str, Any], source: EnvSource, traits: list[str] | None
) -> tuple[str, Layers]:
    """The model, and the tables that apply."""
    traits = ["image", "atari"] if traits is None else traits
    traits += ["recurrent"] * bool(chosen.get("recurrent"))
    model = chosen.get("model", "auto")
    if model == "auto":
        model = "small" if "image" in traits else "mlp"
        # A preset's model brings settings that were tuned for that network alone.
        if chosen.get("encoder") is None and not chosen.get("recurrent"):
            tuned = merged(preset_tables(algorithm, traits, source.name, model))
            model = tuned.get("model", model)
    tables = preset_tables(algorithm, traits, source.name, model)
    return model, tables | rl_a3c.dependent_presets(
        merged(tables) | chosen | {"model": model}, source
    )


def _settle(
    settings: Settings,
    algorithm: type[Algorithm],
    source: EnvSource,
    task: Task,
    given: dict[str, Any],
    ranks: int,
) -> tuple[Settings, Topology]:
    """Replace each `auto`, and each name of the user's code, by what it stands for."""
    processes = settings.processes
    workers = ranks if processes.workers is None else processes.workers
    topology = choose_topology(processes.topology, workers, ranks, algorithm.prefers_queue)
    workers = topology.count_workers(workers, ranks)
    if ranks > 1 and given.get("workers") not in (None, 0, 1, workers, ranks):
        raise BadInput("under MPI each rank is one worker; drop --workers and use mpiexec -n")
    needs_info = not source.atari and any(x.from_info for x in algorithm.extras.values())
    backend = choose_backend(
        settings.environment.backend,
        source,
        lambda x: x.keeps_info or not (needs_info or task.is_altered),
    )
    encoder, target = settings.network.encoder, settings.flat["target_reward"]
    return settings.replace(
        algo=as_setting(algorithm),
        encoder=references.find(encoder, "encoder") if isinstance(encoder, str) else encoder,
        topology=topology.name,
        workers=workers,
        backend=backend,
        target_reward=source.solved_score if target == "solved" else target,
    ), topology


def _origins(layers: Layers, plan: Plan, options: Options, rule: dict[str, int]) -> list[str]:
    """Where each tuned value came from, as flags that would set it."""
    origins = {name: origin for origin, layer in layers.items() for name in layer}
    values, lines = plan.settings.flat, []
    usual = {name: option.default for name, option in options.items()}
    usual |= {} if plan.task.atari else UNCHANGED_FRAMES
    tuned = [
        name
        for name in checks.tunable_settings(plan)
        if (values[name] != usual[name] or name in rule) and not callable(values[name])
    ]
    for origin in layers:
        if flags := [f"{flag(x)} {shown(values[x])}" for x in tuned if origins.get(x) == origin]:
            lines.append(f"From {origin}: {' '.join(flags)}")
    return lines
