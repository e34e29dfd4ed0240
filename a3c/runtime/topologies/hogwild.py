"""Hogwild: each worker acts, learns and writes into the shared model, with no lock."""

from a3c.runtime.processes.jobs import Job
from a3c.runtime.processes.supervisor import Supervisor
from a3c.runtime.topologies.base import Run, Topology
from a3c.runtime.worker import Worker


class Hogwild(Topology):
    name = "hogwild"

    def suits(self, workers: int, ranks: int) -> bool:
        return workers > 0 and ranks == 1

    def train(self, run: Run) -> None:
        jobs = [Job(f"worker {i}", Worker.act_and_learn, i) for i in range(run.plan.workers)]
        Supervisor(run, jobs).run()
