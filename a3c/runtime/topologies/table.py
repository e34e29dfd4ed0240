"""From --topology and the launcher to a topology."""

from a3c.errors import BadInput
from a3c.runtime.topologies.actor_learner import ActorLearner
from a3c.runtime.topologies.base import Topology
from a3c.runtime.topologies.hogwild import Hogwild
from a3c.runtime.topologies.mpi_actor_learner import MpiActorLearner
from a3c.runtime.topologies.mpi_all_reduce import MpiAllReduce
from a3c.runtime.topologies.single_process import SingleProcess

# In the order in which `auto` tries them.
TOPOLOGIES = (SingleProcess(), Hogwild(), ActorLearner(), MpiAllReduce(), MpiActorLearner())
NAMES = tuple(dict.fromkeys(topology.name for topology in TOPOLOGIES))


def choose_topology(name: str, workers: int, ranks: int, prefers_queue: bool) -> Topology:
    if name not in ("auto", *NAMES):
        raise BadInput(f"--topology is {name[:60]!r}: expected one of auto, {', '.join(NAMES)}")
    fitting = [x for x in TOPOLOGIES if name in ("auto", x.name) and x.suits(workers, ranks)]
    if not fitting and ranks > 1:
        raise BadInput(f"{name} needs shared memory, which MPI ranks lack; use --topology auto")
    if not fitting:
        raise BadInput(f"{name} needs worker processes; give --workers 1 or more")
    # Ranks are equals unless the user says otherwise.
    preferred = [x for x in fitting if x.has_queue and prefers_queue and not x.uses_mpi]
    return (preferred or fitting)[0]
