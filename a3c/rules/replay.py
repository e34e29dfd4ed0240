"""Rules of the algorithms with a replay buffer. `OffPolicy` and the buffers carry them out."""

from a3c.rules.base import Rule, Setup


class RandomWarmup(Rule):
    name, setting, off = "random-warmup", "warmup_steps", 0
    summary = "plays {warmup_steps:,} random steps before the first update"


class EpsilonDecay(Rule):
    name, setting, off = "epsilon-decay", "exploration_steps", 0
    summary = "lowers the share of random actions from 1 over {exploration_steps:,} steps"


class EpsilonGreedy(Rule):
    name, setting, off = "epsilon-greedy", "epsilon", 0.0
    summary = "replaces a share of {epsilon:g} of the actions by random ones"


class NStepReturns(Rule):
    name, setting, off = "n-step-returns", "n_step", 1
    summary = "sums {n_step} rewards before it bootstraps"


class StaticStepDownsampling(Rule):
    name, setting, off = "static-step-downsampling", "her_idle_weight", 1.0
    summary = "replays steps after which the achieved goal stays put {her_idle_weight:g} x as often"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and bool(run.settings["her"])
