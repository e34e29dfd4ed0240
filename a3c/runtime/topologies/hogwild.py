"""Hogwild: each worker acts, learns and updates the shared model, with no lock."""

from a3c.runtime.processes.jobs import Job
from a3c.runtime.topologies.base import Run
from a3c.runtime.topologies.inline import InlineLink
from a3c.runtime.worker import Worker


def train(run: Run) -> None:
    """Train with a child process for each worker."""
    run.supervise([Job(f"worker {i}", Worker.act_and_learn, i) for i in range(run.plan.workers)])


def train_in_this_process(run: Run) -> None:
    """Train with one worker in the caller's process (--workers 0), which is reproducible."""
    with run.signals.raising(), InlineLink(run).opened() as link:
        run.worker(link, 0, run.world).act_and_learn()
