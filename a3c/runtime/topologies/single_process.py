"""--workers 0: one Hogwild worker in the user's own process, where it repeats exactly."""

from a3c.runtime.topologies.base import Run, Topology
from a3c.runtime.topologies.inline import InlineLink
from a3c.runtime.worker import Worker


class SingleProcess(Topology):
    name = "hogwild"
    has_children = False

    def suits(self, workers: int, ranks: int) -> bool:
        return workers == 0 and ranks == 1

    def train(self, run: Run) -> None:
        plan = run.plan
        with run.signals.raising(), InlineLink(run).opened() as link:
            Worker(plan, run.shared, link, 0, plan.seed(0), run.world).act_and_learn()
