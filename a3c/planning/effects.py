"""Settings that this run would not read, each with the reason."""

from collections.abc import Iterator

from a3c.config.options import options_of
from a3c.config.settings import TesterSettings
from a3c.policy.convolutions import CONVOLUTIONS
from a3c.runtime.plan import Plan

# The settings, and what they need if this run lacks it.
_Need = tuple[str, object, str]


def idle_settings(plan: Plan) -> dict[str, str]:
    needs = (*_network(plan), *_learning(plan), *_testing(plan), *_running(plan))
    return {
        name: f"it needs {what}" for names, met, what in needs if not met for name in names.split()
    }


def _network(plan: Plan) -> Iterator[_Need]:
    network, task = plan.settings.network, plan.task
    own = network.encoder is not None
    has_mlp = not own and (network.model == "mlp" or "vector" in task.observations.parts)
    has_cnn = not own and network.model in CONVOLUTIONS
    yield "layers layer_norm", has_mlp or (plan.replay and task.actions.continuous_width), "an MLP"
    yield "model", not own, "a run without --encoder"
    yield "bfloat16", has_cnn, f"one of the CNNs {', '.join(CONVOLUTIONS)}"
    yield "min_observation_std", network.normalize_observations, "--normalize-observations"
    has_changes = task.atari and network.normalize_observations
    yield (
        "frame_differences",
        has_changes and plan.settings.frames.frame_stack > 1,
        "an Atari game, --normalize-observations and a --frame-stack above 1",
    )
    yield "forget_each_life", network.recurrent, "--recurrent"


def _learning(plan: Plan) -> Iterator[_Need]:
    flat, optimizer, actions = plan.settings.flat, plan.settings.optim.optimizer, plan.task.actions
    yield "momentum", optimizer == "adam", "--optimizer adam"
    yield "optimizer_epsilon", optimizer != "sgd", "Adam or RMSprop"
    yield "initial_std", actions.continuous_width, "continuous actions"
    yield "barrier_coef eval_temperature", actions.sizes, "discrete actions"
    yield "min_value_std", flat["normalize_values"], "--normalize-values"
    yield "her_ratio her_idle_weight", flat["her"], "--her"
    yield "gamma", not flat["adaptive_gamma"], "--adaptive-gamma false"
    yield "num_steps", not flat["distributed_step_size"], "a run without --distributed-step-size"
    has_lives = plan.task.atari or plan.envs.backend.keeps_info
    yield "episodic_life", has_lives, "an env whose info has lives, on --backend gymnasium"


def _testing(plan: Plan) -> Iterator[_Need]:
    tester, by_budget = plan.settings.tester, "eval_budget eval_boost routine_episodes"
    yield "eval_boost", plan.settings.limits.has_target, "a target"
    yield by_budget, not tester.has_schedule, "a run with no fixed schedule of tests"
    # A model plays as --eval-greedy says, tested or not.
    of_tests = options_of([TesterSettings]).keys() - {"eval_episodes", "eval_greedy", "save_max"}
    yield " ".join(of_tests), tester.eval_episodes, "--eval-episodes above 0"


def _running(plan: Plan) -> Iterator[_Need]:
    topology, files = plan.topology, plan.settings.files
    yield "max_restarts", topology.has_children, "child processes"
    yield "timeout", topology.has_children or topology.uses_mpi, "child processes or MPI"
    yield "load_model_dir", files.load, "--load"
    yield "load", not plan.resumed or not files.load, "a run without --resume"
