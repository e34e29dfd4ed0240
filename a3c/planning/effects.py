"""Warnings before a run starts: settings that would have no effect, and doubtful choices."""

from collections.abc import Iterator
from typing import Any

from a3c import system
from a3c.config.options import flag, options_of
from a3c.config.settings import TesterSettings
from a3c.envs.atari.game import atari_keywords
from a3c.envs.spaces.images import FIRST, LAST, ImageFormat
from a3c.planning import agents
from a3c.planning.checks import algorithms_that, optional_groups, takes
from a3c.policy.convolutions import CONVOLUTIONS
from a3c.runtime.plan import Plan

# (setting names joined by spaces, whether this run has what they need, that need in words)
_Need = tuple[str, object, str]


def warnings(plan: Plan, given: dict[str, Any], is_remote: bool) -> Iterator[str]:
    """All the warnings for a plan. `given` holds the settings that the user gave now.

    A run that `is_remote` does not depend on this machine's cores.
    """
    needs = *_env(plan, given), *_network(plan), *_learning(plan), *_testing(plan), *_running(plan)
    needs += (*agents.needs(plan),)
    unmet = {name: what for names, met, what in needs if not met for name in names.split()}
    for name in given:
        if owner := _other_owner(name, plan):
            yield f"{flag(name)} has no effect on this run; it is for {owner}."
        elif name in unmet:
            yield f"{flag(name)} has no effect: it needs {unmet[name]}."
    yield from plan.algorithm.warnings(plan.algorithm_settings)
    yield from agents.warnings(plan)
    yield from _doubts_about_run(plan, given, is_remote)
    yield from _doubts_about_env(plan, given)


def _other_owner(name: str, plan: Plan) -> str | None:
    """The algorithms or the part that a setting belongs to, if this run has none of them."""
    if takes(plan.algorithm, name):
        return None
    for group, is_used in optional_groups(plan).items():
        if name in options_of([group]) and not is_used:
            return group.title
    return algorithms_that(lambda other: takes(other, name))


def _env(plan: Plan, given: dict[str, Any]) -> Iterator[_Need]:
    task, size = plan.task, plan.task.vector_size
    images = [leaf.image for leaf in task.observations.leaves if leaf.image and not task.atari]
    is_batched = task.atari or size or not plan.envs.backend.keeps_info
    yield "env_threads", not is_batched, "envs that are not already stepped as one batch"
    yield "autoreset_mode", size, "a vector env"
    is_its_size = not size or given.get("envs_per_worker") == size
    yield "envs_per_worker", is_its_size, f"single envs, and this is a vector env of {size}"
    yield "skip_rate", not (task.atari and task.atari.env_skips), "a NoFrameskip id"
    codec = task.observations
    yield "max_entities entity_size entity_layers", codec.sets, "a set or a graph"
    yield "entities action_entities", not task.atari, "an env that is not Atari's"
    yield "max_edges", any(x.edges for x in codec.sets), "a Graph observation"
    yield "frame_stack", codec.leaves, "a part that is no set; --recurrent remembers sets"
    yield "frame_size", images or task.atari, "an image observation"
    yield "image_layout", images, "an image observation that is not Atari's"
    yield "grayscale", any(x.colours == 3 for x in images), "an RGB observation that is not Atari's"


def _network(plan: Plan) -> Iterator[_Need]:
    network, task = plan.settings.network, plan.task
    own = network.encoder is not None
    has_mlp = not own and (network.model == "mlp" or "vector" in task.observations.parts)
    has_cnn = not own and network.model in CONVOLUTIONS
    has_stack = task.atari and plan.settings.frames.frame_stack > 1
    yield "layers layer_norm", has_mlp or (plan.replay and task.actions.continuous_width), "an MLP"
    yield "model entity_layers", not own, "a run without --encoder"
    yield "bfloat16 conv_lr_scale", has_cnn, f"one of the CNNs {', '.join(CONVOLUTIONS)}"
    normalizes = network.normalize_observations
    yield "min_observation_std frame_differences", normalizes, "--normalize-observations"
    yield "frame_differences", has_stack, "an Atari game and a --frame-stack above 1"
    yield "forget_each_life", network.recurrent, "--recurrent"


def _learning(plan: Plan) -> Iterator[_Need]:
    flat, optimizer, actions = plan.settings.flat, plan.settings.optim.optimizer, plan.task.actions
    yield "anneal_to", flat["anneal_steps"], "--anneal-steps"
    yield "target_period", not takes(plan.algorithm, "action_noise"), "DQN or SAC"
    yield "momentum", optimizer == "adam", "--optimizer adam"
    yield "optimizer_epsilon", optimizer != "sgd", "Adam or RMSprop"
    yield "initial_std", actions.continuous_width, "continuous actions"
    yield "barrier_coef eval_temperature eval_threshold", actions.sizes, "discrete actions"
    yield "min_value_std", flat["normalize_values"], "--normalize-values"
    yield "her_ratio her_idle_weight", flat["her"], "--her"
    yield "gamma", not flat["adaptive_gamma"], "--adaptive-gamma false"
    yield "num_steps", not flat["distributed_step_size"], "a run without --distributed-step-size"
    has_lives = plan.task.atari or plan.envs.backend.keeps_info
    yield "episodic_life", has_lives, "an env whose info has lives, on --backend gymnasium"


def _testing(plan: Plan) -> Iterator[_Need]:
    tester, by_budget = plan.settings.tester, "eval_budget routine_episodes"
    yield by_budget, not tester.has_schedule, "a run with no fixed schedule of tests"
    # --eval-greedy also decides how the saved model plays, so it matters without tests.
    of_tests = options_of([TesterSettings]).keys() - {"eval_episodes", "eval_greedy", "save_max"}
    yield " ".join(of_tests), tester.eval_episodes, "--eval-episodes above 0"


def _running(plan: Plan) -> Iterator[_Need]:
    topology, files = plan.topology, plan.settings.files
    yield "load_model_dir", files.load, "--load"
    yield "load", not plan.resumed or not files.load, "a run without --resume"
    yield "max_restarts", topology.has_children, "child processes"
    yield "timeout", topology.has_children or topology.uses_mpi, "child processes or MPI"


def _doubts_about_run(plan: Plan, given: dict[str, Any], is_remote: bool) -> Iterator[str]:
    source, cores = plan.envs.source, system.usable_cores()
    if given.get("target_reward") == "solved" and source.solved_score is None:
        yield f"{source.id} has no known solved score, so there is no target."
    if plan.resumed and (limit := plan.first_progress.limit_reached(plan.settings.limits)):
        yield f"The run has already reached its {flag(limit)}; {flag(limit)} +N trains N more."
    if plan.workers > cores and not (plan.topology.uses_mpi or is_remote):
        yield (
            f"{plan.workers} workers share {cores} usable cores, which makes gradients staler and "
            f"training no faster. Use --workers {cores}, and --envs-per-worker for more envs."
        )


def _doubts_about_env(plan: Plan, given: dict[str, Any]) -> Iterator[str]:
    task, source = plan.task, plan.envs.source
    if task.normalized and plan.settings.environment.wrapper_statistics == "keep":
        yield (
            f"A wrapper normalises {' and '.join(task.normalized)} by statistics that no model "
            "saves, so tests and saved models play differently. --wrapper-statistics auto, the "
            "default for new runs, avoids that."
        )
    if source.wrappers and atari_keywords(source.id.rpartition(":")[2]):
        yield (
            "With --wrapper, an Atari game runs as any other env, with no Atari presets; "
            "--skip-rate, --frame-size, --grayscale and --frame-stack apply only if given."
        )
    picked, actions = task.observations.picked, task.actions.declared_size
    if picked and (rows := picked.description.get("rows", actions)) < actions:
        yield (
            f"The env has {actions} actions and {picked.label} has {rows} rows, so the other "
            "actions pick no entity. To offer one such as waiting, add an entity for it."
        )
    is_guessed = plan.settings.frames.image_layout == "auto" and not (task.atari or plan.start)
    for leaf in task.observations.leaves:
        board = leaf.description.get("board") if leaf.description["kind"] != "discrete" else None
        image = ImageFormat(leaf.shape, board) if board else leaf.image
        if is_guessed and image and image.is_ambiguous:
            yield (
                f"The {leaf.label} of shape {leaf.shape} is read as {image.layout}; if that "
                f"is wrong, use --image-layout {LAST if image.layout == FIRST else FIRST}."
            )
