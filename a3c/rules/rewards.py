"""Rules for the rewards and episode ends that are learned from. The collector carries them out."""

from a3c.experience.spikes import SPIKE_CLIP, SPIKE_RATIO
from a3c.rules.base import Rule, Setup


class RewardClipping(Rule):
    name, setting, off = "reward-clipping", "clip_rewards", False
    summary = "learns from rewards clipped to [-1, 1]"


class RewardSpikeClipping(Rule):
    name = "reward-spike-clipping"
    summary = f"clips a reward over {SPIKE_RATIO:,} times the largest so far to {SPIKE_CLIP} times"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return True


class EpisodicLife(Rule):
    name, setting, off = "episodic-life", "episodic_life", False
    summary = "learns as if a lost life ended the episode"
