"""The ways to spread a run over processes, and the choice among them.

A topology decides where experience comes from and where gradient steps go. This module only
describes them, for the planner. The code that runs each one is in `topologies/`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from a3c.config.settings import Settings
from a3c.errors import BadInput


@dataclass(frozen=True)
class Topology:
    """One way to spread a run over processes.

    Attributes:
        name: the value of --topology. Several share a name if they suit different launches.
        has_children: workers and testers are child processes. Otherwise training and evaluation
            take turns in the processes that the user started.
        has_queue: the workers only act, and send their rollouts to one learner.
        uses_mpi: the processes are MPI ranks.
    """

    name: str
    has_children: bool = False
    has_queue: bool = False
    uses_mpi: bool = False

    def suits(self, workers: int, ranks: int) -> bool:
        """Return whether it can run with this --workers and this number of MPI ranks."""
        if self.uses_mpi:
            return self.count_workers(workers, ranks) > 0
        return ranks == 1 and self.has_children == (workers > 0)

    def count_workers(self, workers: int, ranks: int) -> int:
        """Return the number of workers. Under MPI, that is every rank that steps envs."""
        return ranks - self.has_queue if self.uses_mpi else workers

    def conflicts(self, settings: Settings) -> Iterator[str]:
        """Yield each reason why it cannot run with these settings, with the fix."""
        if settings.rollouts.distributed_step_size and (self.has_queue or self.uses_mpi):
            yield (
                "--distributed-step-size gives rollouts of different lengths, which cannot be "
                "batched; use --topology hogwild"
            )
        slots = settings.processes.worker_count * settings.queue.queue_depth
        if self == ACTOR_LEARNER and settings.queue.batch_rollouts > slots:
            yield "--batch-rollouts cannot exceed --workers times --queue-depth; raise one of those"


SINGLE_PROCESS = Topology("hogwild")
HOGWILD = Topology("hogwild", has_children=True)
ACTOR_LEARNER = Topology("actor-learner", has_children=True, has_queue=True)
MPI_ALL_REDUCE = Topology("mpi", uses_mpi=True)
MPI_ACTOR_LEARNER = Topology("actor-learner", has_queue=True, uses_mpi=True)

# In the order in which `auto` tries them.
TOPOLOGIES = (SINGLE_PROCESS, HOGWILD, ACTOR_LEARNER, MPI_ALL_REDUCE, MPI_ACTOR_LEARNER)
NAMES = tuple(dict.fromkeys(topology.name for topology in TOPOLOGIES))


def choose_topology(name: str, workers: int, ranks: int, prefers_queue: bool) -> Topology:
    """Return the topology for a run. Raises BadInput if none fits.

    Args:
        name: the value of --topology.
        workers: the value of --workers.
        ranks: the number of MPI ranks; 1 without MPI.
        prefers_queue: whether the algorithm is meant for actors and a learner, as IMPALA is.
            Under MPI this is ignored, and every rank learns unless `name` says otherwise.
    """
    if name not in ("auto", *NAMES):
        raise BadInput(f"--topology is {name[:60]!r}: expected one of auto, {', '.join(NAMES)}")
    fitting = [x for x in TOPOLOGIES if name in ("auto", x.name) and x.suits(workers, ranks)]
    if not fitting and ranks > 1:
        raise BadInput(f"{name} needs shared memory, which MPI ranks lack; use --topology auto")
    if not fitting:
        raise BadInput(f"{name} needs worker processes; give --workers 1 or more")
    return ACTOR_LEARNER if prefers_queue and ACTOR_LEARNER in fitting else fitting[0]
