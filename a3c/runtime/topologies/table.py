"""The function that runs each topology. The fork server preloads this module."""

from a3c.runtime import topology
from a3c.runtime.topologies import actor_learner, hogwild, mpi, mpi_actor_learner
from a3c.runtime.topology import TOPOLOGIES as TOPOLOGIES
from a3c.runtime.topology import choose_topology as choose_topology

TRAIN = {
    topology.SINGLE_PROCESS: hogwild.train_in_this_process,
    topology.HOGWILD: hogwild.train,
    topology.ACTOR_LEARNER: actor_learner.train,
    topology.MPI_ALL_REDUCE: mpi.train,
    topology.MPI_ACTOR_LEARNER: mpi_actor_learner.train,
}
