"""The limits of a run that goes on from where it stopped."""

from a3c.config.sources import Choices
from a3c.config.values import More
from a3c.models.checkpoint import Progress


def count_from(progress: Progress, requested: Choices, saved: Choices) -> None:
    """Turn each limit that was written +N into a total, and adjust the saved run to the new limits.

    Args:
        progress: How far the run has come.
        requested: What the user asks for now. It is changed in place.
        saved: The settings of the saved run. They are changed in place.
    """
    done = progress.by_limit()
    asked = requested.flat
    more = {name: done[name] + asked[name] for name in done if isinstance(asked.get(name), More)}
    requested.revise(**more)
    old, total = saved.flat, (asked | more).get("max_steps")
    if more:  # any other limit that has been reached would end the run at once
        saved.revise(**{x: None for x in done if old.get(x) and done[x] >= old[x]})
    # A rate that was to reach zero at the old limit would stay at zero.
    if total and old.get("anneal_to") == 0 and old["anneal_steps"] == old["max_steps"]:
        saved.revise(anneal_steps=total)
