"""From what the user asked for to a `Plan`, in which every setting has its final value.

Later sources win: defaults, presets, the saved run, the config file, the flags. `Choices` keeps
the source beside each value, so any step can ask whether the user chose a setting.
"""

import math
from dataclasses import replace
from functools import partial

from a3c import references
from a3c.algorithms.base import Algorithm
from a3c.algorithms.lookup import as_setting, find_algorithm, options_for
from a3c.algorithms.presets import merged, preset_tables
from a3c.compat import settings as rl_a3c
from a3c.compat.sb3.translate import translate
from a3c.config.options import Options, defaults_of, flag, options_of
from a3c.config.settings import DEFAULTS, UNCHANGED_FRAMES, Settings
from a3c.config.sources import Choices, Source
from a3c.config.values import shown
from a3c.envs.backends import BACKENDS, choose_backend
from a3c.envs.curriculum import describe_calls
from a3c.envs.factory import EnvFactory
from a3c.envs.inspection import inspect_env, inspect_game
from a3c.envs.lookup import EnvSource, find_source
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.models.checkpoint import Progress
from a3c.planning import agents, checks, effects, limits, rules, saved, scaling
from a3c.planning.request import Request
from a3c.planning.resources import check_machine, has_memory_for
from a3c.rules.base import Rule
from a3c.runtime.plan import Plan
from a3c.runtime.topology import choose_topology

# A value for one of these turns off the rule that adapts it.
ADAPTED = {"gamma": "adaptive_gamma", "gae_lambda": "adaptive_lambda"}
# When the user sets the first setting and not the second, the second gets this value.
_IMPLIED = (
    *((name, switch, False) for name, switch in ADAPTED.items()),
    ("gae_lambda", "long_traces", False),
    ("eval_episodes", "routine_episodes", None),  # every test then plays that many episodes
    ("eval_every_steps", "eval_average", 0.0),  # the tests are of exactly those steps' weights
)
_BY_BATCH_SIZE = "--batch-size"


def make_plan(request: Request) -> Plan:
    """Settle every setting and check the result. Raises `BadInput` if the run cannot work."""
    # 1. What the saved run and the user chose.
    start, choices = saved.starting_point(request)
    algorithm = find_algorithm((DEFAULTS | choices.flat | request.common)["algo"])
    options = options_for(algorithm)
    requested = request.choices(options)
    limits.count_from(
        start.progress if start and request.resume else Progress(), requested, choices
    )
    reads = options_of([algorithm.Settings])
    requested, not_translated = translate(requested, choices.flat, reads, options)
    if not request.resume:
        saved.restart_schedules(choices, requested.given)
    from_model = choices.keys() - requested.keys()
    if requested.flat.get("model") == "auto":  # the saved model or the presets decide
        del requested["model"]
    choices.apply(requested)
    for name, implied, value in _IMPLIED:
        if choices.asked.get(name) is not None and choices.source(implied) < choices.source(name):
            choices.set({implied: value}, Source.PRESET)

    # 2. The env and the presets. An Atari game's observation depends on the presets, whereas any
    # other env's observation selects them.
    env = find_source(Settings(**choices.flat).environment, {"env", "wrapper"} - from_model)
    if env.atari:
        if (crops := choices.given.get("env_config")) and "crop" not in choices.given:
            choices.set({"crop": rl_a3c.read_crop(crops, env.id)}, Source.PRESET)
        presets = _presets(choices, algorithm, env, ["image", "atari"])
        settings = Settings(**presets.flat | choices.flat)
        task = inspect_game(env, settings, rl_a3c.needs_colour(settings.network))
    else:
        choices.set({k: x for k, x in UNCHANGED_FRAMES.items() if k not in choices}, Source.DEFAULT)
        task = inspect_env(env, Settings(**choices.flat))
        task = task.read_as(start.task) if start else task
        presets = _presets(choices, algorithm, env, task.traits)
    if task.vector_size:
        choices.set({"envs_per_worker": task.vector_size}, Source.MACHINE)
    if task.agents:
        checks.check_agents(algorithm)
        by_agents = agents.presets(task, presets["envs_per_worker"].value)
        presets.set(by_agents, Source.PRESET, "the number of agents")
    choices = Choices(presets).apply(choices)
    dropped = rules.dropped_rules(choices, algorithm, start)
    choices.set(rules.settings_without(dropped, choices), Source.MACHINE)
    if start:
        saved.check_same_network(start, Settings(**choices.flat), task, options)

    # 3. The processes. The number of workers decides the topology, the size of their batches,
    # the rules in force and the advantage estimator.
    calls = start.env_calls if start and choices["keep_curriculum"].value else ()
    lay_out = partial(_lay_out, choices, presets, dropped, env, task, bool(calls), request.ranks)
    workers, notes = choices["workers"].value, list[str]()
    if workers is None and request.ranks == 1:
        each = None if "envs_per_worker" in choices.fixed else choices["envs_per_worker"].value
        workers, notes = scaling.default_workers(each, lambda n: has_memory_for(lay_out(n)[0]))
    plan, choices = lay_out(request.ranks if workers is None else workers)
    envs = plan.envs.with_curriculum(calls)
    notes += [describe_calls(envs.curriculum)] if calls else []
    plan = replace(plan, envs=envs, start=start, resumed=bool(request.resume))
    if start and start.run_id and plan.resumed:
        plan = replace(plan, run_id=start.run_id)
    if start and plan.resumed:
        plan = replace(plan, has_other_env=saved.has_other_env(start, plan))

    notes += saved.describe_deleted_rules(request, start)

    # 4. Refuse what cannot work, and describe the rest.
    checks.check_combination(plan)
    if not request.is_remote:
        check_machine(plan)
    plan = replace(plan, opponents=agents.find_opponents(plan, from_model))
    given = requested.given
    if choices["minibatches"].label == _BY_BATCH_SIZE:
        given.pop("batch_size", None)
    return replace(
        plan,
        notes=notes + saved.describe_start(plan) + _describe_sources(choices, plan, options),
        warnings=[
            *not_translated,
            *effects.warnings(plan, given, request.is_remote),
            *rules.warnings(plan, given),
        ],
        origins=choices.to_origins(options),
    )


def _presets(
    choices: Choices, algorithm: type[Algorithm], env: EnvSource, traits: list[str]
) -> Choices:
    """The value of every setting if nobody chooses it: its preset, or else its default."""
    chosen = DEFAULTS | choices.flat
    traits, model = traits + ["recurrent"] * chosen["recurrent"], chosen["model"]
    if model == "auto":
        model = "small" if "image" in traits else "mlp"
        # A preset's model brings settings that were tuned for that network alone.
        if chosen["encoder"] is None and not chosen["recurrent"]:
            preset = merged(preset_tables(algorithm, traits, env.name, model)).get("model", "auto")
            model = model if preset == "auto" else preset
    tables = preset_tables(algorithm, traits, env.name, model)
    tables |= rl_a3c.dependent_presets(merged(tables) | choices.flat | {"model": model}, env)
    presets = Choices().set(defaults_of(options_for(algorithm)), Source.DEFAULT)
    for name, table in tables.items():
        presets.set(table, Source.PRESET, f"the preset {name}")
    return presets.revise(model=model)


def _lay_out(
    choices: Choices,
    presets: Choices,
    dropped: list[type[Rule]],
    env: EnvSource,
    task: Task,
    has_curriculum: bool,
    ranks: int,
    workers: int,
) -> tuple[Plan, Choices]:
    """Plan the run for a number of workers. Returns the plan and its final choices."""
    chosen, algorithm = choices.flat, find_algorithm(choices["algo"].value)
    topology = choose_topology(chosen["topology"], workers, ranks, algorithm.prefers_queue)
    workers = topology.count_workers(workers, ranks)
    if ranks > 1 and choices.asked.get("workers") not in (None, 0, 1, workers, ranks):
        raise BadInput("under MPI each rank is one worker; drop --workers and use mpiexec -n")
    reads_info = not env.atari and any(x.from_info for x in algorithm.extras.values())
    needs_original = reads_info or has_curriculum or task.is_altered
    backend = choose_backend(chosen["backend"], env, lambda x: x.keeps_info or not needs_original)
    decided = {"workers": workers, "topology": topology.name, "backend": backend}
    automatic = {name: x for name, x in decided.items() if chosen[name] in (None, "auto")}
    final = Choices(choices).revise(**decided, algo=as_setting(algorithm))
    final.set(automatic, Source.MACHINE)
    if isinstance(chosen["encoder"], str):
        final.revise(encoder=references.find(chosen["encoder"], "encoder"))
    if chosen["target_reward"] == "solved":
        final.revise(target_reward=env.solved_score)

    settings = Settings(**final.flat)
    envs = EnvFactory.checked(env, task, BACKENDS[backend], settings.environment)
    plan = rules.with_rules(Plan(settings, envs, topology), dropped)
    scaled = scaling.scaled(plan, choices.fixed, presets["envs_per_worker"].value)
    final.set(scaled, Source.MACHINE, "batch-scaling")
    wants_batch = choices.source("batch_size") > max(choices.source("minibatches"), Source.MACHINE)
    if wants_batch and checks.takes(algorithm, "minibatches"):
        rollout = final["envs_per_worker"].value * chosen["num_steps"]
        minibatches = math.ceil(rollout / chosen["batch_size"])
        final.set({"minibatches": minibatches}, Source.MACHINE, _BY_BATCH_SIZE)
    return replace(plan, settings=Settings(**final.flat)), final


def _describe_sources(choices: Choices, plan: Plan, options: Options) -> list[str]:
    """One line for each source, with the flags that would set the values which it changed."""
    defaults = defaults_of(options) | ({} if plan.task.atari else UNCHANGED_FRAMES)
    flags: dict[str, list[str]] = {choice.label: [] for choice in choices.values()}
    for name in checks.tunable_settings(plan):
        value, source, label = choices[name]
        if (value != defaults[name] or source is Source.MACHINE) and not callable(value):
            flags[label].append(f"{flag(name)} {shown(value)}")
    return [f"From {label}: {' '.join(x)}" for label, x in flags.items() if label and x]
