"""Rules for the network's inputs and its running statistics."""

from a3c.policy import normalizer, outliers
from a3c.rules.base import Rule, Setup


class ObservationNormalization(Rule):
    """Carried out by `policy.normalizer.ObservationNormalizer`."""

    name, setting, off = "observation-normalization", "normalize_observations", False
    summary = f"standardises each input by running statistics, clipped to {normalizer.CLIP:g} std"


class FrameDifferences(Rule):
    """Carried out by `policy.normalizer.FrameDifferences`."""

    name, setting, off = "frame-differences", "frame_differences", False
    needs = ObservationNormalization.name
    summary = "shows the newest frame and the changes between the last {frame_stack}"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and bool(run.task.frames and run.task.frames.stack > 1)


class LayerNorm(Rule):
    """Carried out by `policy.encoders.build_encoder`."""

    name, setting, off = "layer-norm", "layer_norm", False
    summary = "uses LayerNorm and ReLU in the MLP"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        has_mlp = run.settings["model"] == "mlp" or "vector" in run.task.observations.parts
        return super().applies(run) and has_mlp and run.settings["encoder"] is None


class _OfStatistics(Rule):
    @classmethod
    def applies(cls, run: Setup) -> bool:
        return any(map(run.settings.get, ("normalize_observations", "normalize_values")))


class StatisticsWarmup(_OfStatistics):
    """Until the scales of the inputs and returns are known, a gradient would be noise."""

    name = "statistics-warmup"
    summary = "uses the first rollout for the running statistics alone"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and run.algorithm.waits_for_statistics


class OutlierClipping(_OfStatistics):
    """Carried out by `policy.outliers.StatisticsUpdater`."""

    name = "outlier-clipping"
    summary = f"clips a value to {normalizer.CLIP:g} std before it enters the running statistics"


class StatisticsReset(_OfStatistics):
    """Carried out by `policy.outliers.StatisticsUpdater`."""

    name = "statistics-reset"
    summary = f"restarts the statistics of a value whose std falls to {outliers.RESET_RATIO:.0%}"
