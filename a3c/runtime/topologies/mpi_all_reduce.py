"""Each MPI rank acts and learns. They average each gradient, and so all take the same step."""

from a3c.runtime.topologies import mpi
from a3c.runtime.topologies.base import Run, Topology
from a3c.runtime.worker import Worker


class MpiAllReduce(Topology):
    name = "mpi"
    has_children = False
    uses_mpi = True

    def suits(self, workers: int, ranks: int) -> bool:
        return True

    def count_workers(self, workers: int, ranks: int) -> int:
        return ranks

    def train(self, run: Run) -> None:
        plan, rank = run.plan, run.world.rank
        with mpi.joined(run) as link:
            Worker(plan, run.shared, link, rank, plan.seed(rank), run.world).act_and_learn()
