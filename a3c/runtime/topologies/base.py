"""A topology decides where experience comes from and where steps go."""

import abc
from collections.abc import Iterator
from dataclasses import dataclass

from a3c.config.settings import Settings
from a3c.runtime.monitoring.monitor import Monitor
from a3c.runtime.plan import Plan, SharedState
from a3c.runtime.processes.signals import StopSignals
from a3c.shared.communicator import Communicator


@dataclass(frozen=True)
class Run:
    """What a topology is given, in each process that the user started."""

    plan: Plan
    shared: SharedState
    state_size: int  # of the network's recurrent state
    monitor: Monitor | None  # None on MPI ranks but the first
    signals: StopSignals
    world: Communicator


class Topology(abc.ABC):
    name: str  # for --topology; several may share one, if they suit different launches
    has_children = True  # else training and testing take turns in the user's processes
    has_queue = False  # between the workers, which then only act, and one learner
    uses_mpi = False

    @abc.abstractmethod
    def suits(self, workers: int, ranks: int) -> bool: ...

    def count_workers(self, workers: int, ranks: int) -> int:
        return workers

    def conflicts(self, settings: Settings) -> Iterator[str]:
        """Reasons to refuse a run, each with its fix."""
        if settings.rollouts.distributed_step_size and (self.has_queue or self.uses_mpi):
            yield (
                "--distributed-step-size gives rollouts that cannot be joined; "
                "use --topology hogwild"
            )

    @abc.abstractmethod
    def train(self, run: Run) -> None:
        """Returns when the run has ended."""
