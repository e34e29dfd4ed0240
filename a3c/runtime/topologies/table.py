"""The function that runs each topology. The fork server preloads this module."""

from a3c.runtime import topology
from a3c.runtime.topologies import actor_learner, hogwild, mpi, mpi_actor_learner

TRAIN = {
    topology.SINGLE_PROCESS: hogwild.train_in_this_process,
    topology.HOGWILD: hogwild.train,
    topology.ACTOR_LEARNER: actor_learner.train,
    topology.MPI_ALL_REDUCE: mpi.train,
    topology.MPI_ACTOR_LEARNER: mpi_actor_learner.train,
}
