"""PPO (Schulman et al. 2017): several passes over each rollout, with a clipped loss."""

from collections.abc import Iterator

from torch import Tensor

from a3c import losses
from a3c.algorithms.actor_critic import ActorCritic, Evaluation, Passes
from a3c.algorithms.adaptation import ATARI, RECIPE
from a3c.algorithms.base import Context, Metrics, Presets
from a3c.config.options import setting
from a3c.config.settings import ActorCriticSettings
from a3c.config.values import choice, count, real

PRESETS: Presets = {
    "default": RECIPE
    | {"num_steps": 32, "epochs": 4, "minibatches": 2, "lr": 3e-3, "max_kl": 0.03},
    "continuous": {"entropy_coef": 0.0},
    "image": {"epochs": 2, "minibatches": 4, "lr": 1.5e-3, "momentum": 0.5, "value_coef": 1.0},
    "atari": ATARI,
}


# fmt: off
class PpoSettings(ActorCriticSettings):
    title = "PPO"

    epochs: int = setting(1, count(1, 1000), "N", "passes over each rollout",
        aliases=("n_epochs", "update_epochs"))
    minibatches: int = setting(1, count(1, 65536), "N", "gradient steps in each pass",
        aliases=("num_minibatches",))
    clip_range: float = setting(0.2, real(0, 10, above=True), "X", "ratio clipping",
        aliases=("clip_coef",))
    advantage: str = setting("gae", choice("gae", "vtrace"), "NAME",
        "gae, or vtrace, which also suits --topology actor-learner")
# fmt: on


class PPO(ActorCritic):
    Settings = PpoSettings
    presets = PRESETS

    settings: PpoSettings

    @classmethod
    def lag_conflict(cls, settings: PpoSettings) -> str | None:
        if settings.advantage == "vtrace":
            return None
        return f"{super().lag_conflict(settings)} without --advantage vtrace"

    @classmethod
    def warnings(cls, settings: PpoSettings) -> Iterator[str]:
        if settings.epochs * settings.minibatches == 1:
            yield "With one step a rollout PPO is A3C. Raise --epochs or --minibatches."

    @classmethod
    def samples_per_step(cls, settings: PpoSettings, rollout_steps: int) -> float:
        return rollout_steps / settings.minibatches

    def __init__(self, settings: PpoSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.uses_vtrace = settings.advantage == "vtrace"
        self.passes = Passes(settings.epochs, settings.minibatches)

    def policy_loss(self, now: Evaluation, advantages: Tensor) -> tuple[Tensor, Metrics]:
        clip_range, log_ratios = self.settings.clip_range, now.log_ratios.detach()
        return losses.clipped_surrogate(now.log_ratios, advantages, clip_range), {
            "kl": losses.approximate_kl(log_ratios),
            "clip_fraction": losses.clip_fraction(log_ratios, clip_range),
        }
