"""Rules for several workers. They keep the size and the staleness of an update bounded."""

from a3c.rules.base import TUNED_WORKERS, Rule, Setup, Update


class BatchScaling(Rule):
    """Carried out by `planning.scaling.scaled`."""

    name = "batch-scaling"
    summary = "scales the presets' batch sizes down for {run.workers} workers"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        # An MPI rank keeps a whole batch, or it would spend its time on messages.
        return run.workers > TUNED_WORKERS and not run.uses_mpi


class GradientAccumulation(Rule):
    """Carried out by `optim.accumulation.GradientAccumulator`."""

    name = "gradient-accumulation"

    @staticmethod
    def size(run: Setup) -> int:
        return round(run.learners / int(run.algorithm.teams))

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return cls.size(run) > 1 and not run.uses_mpi  # MPI ranks average their gradients already

    @classmethod
    def describe(cls, run: Setup) -> str:
        return f"averages {cls.size(run)} workers' gradients into each update"


def _has_many_hogwild_learners(run: Setup) -> bool:
    return run.algorithm.is_actor_critic and run.learners > TUNED_WORKERS and not run.uses_mpi


class PolicyLagCorrection(Rule):
    """For an algorithm with one gradient step per rollout: takes it at the newest weights.

    Most updates by other workers happen while a rollout is collected. The actions then come from
    an older policy than the gradient, so the planner chooses V-trace along with this rule.
    """

    name = "policy-lag-correction"
    summary = "computes each gradient with the newest weights, using V-trace"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return _has_many_hogwild_learners(run) and run.algorithm.takes_one_step

    def before_update(self) -> None:
        self.context.weights.pull()


class KlLagScaling(Rule):
    """Applies the KL limit to one update from every worker together.

    If each worker could use up the limit, the policy would drift far before any episode showed
    the result. The joint KL is projected from the KL of the updates made during this rollout.
    """

    name, setting, needs = "kl-lag-scaling", "max_kl", PolicyLagCorrection.name
    summary = "applies the KL limit to one update from every worker together"

    def after_update(self, update: Update) -> None:
        if lag := update.metrics.get("policy_lag"):
            writers = self.context.learners / self.context.accumulation_size
            update.kl = update.metrics["behaviour_kl"] * writers / lag
            self.metrics["projected_kl"] = update.kl


class MidRolloutSync(Rule):
    """For PPO: keeps other workers' updates from pushing its ratios out of the clip range.

    It also makes the value targets build on the newest critic. Otherwise each worker's epochs
    would pull the critic back to the values that it had when that worker's rollout began.
    """

    name = "mid-rollout-sync"
    summary = "fetches the newest weights every {rule.interval} steps of a rollout"
    interval = 8
    _steps = 0

    @classmethod
    def applies(cls, run: Setup) -> bool:
        if not run.algorithm.is_actor_critic or run.algorithm.takes_one_step or run.uses_mpi:
            return False
        # The presets for images and for several agents were tuned with two workers and without it.
        is_plain = not (run.task.observations.has_images or run.task.agents)
        return run.learners > (1 if is_plain else TUNED_WORKERS)

    def before_action(self) -> None:
        self._steps += 1
        if self._steps % self.interval == 0:
            self.context.weights.pull()
