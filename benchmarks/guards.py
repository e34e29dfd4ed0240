"""What the guards against faults cost: rollouts with and without them, in turn, in one worker."""

import argparse
import contextlib
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from harness import table_head, table_row, training

ENVS = ("PongNoFrameskip-v4", "LunarLander-v3", "CartPole-v1")


@contextlib.contextmanager
def unguarded(worker) -> Iterator[None]:
    """No check for NaN, no copy to fall back on, no fault count and no sign of life.

    The gradient's norm stays, since clipping needs it.
    """
    envs, collector = worker._envs, worker._collector
    with (
        mock.patch.object(envs, "_float_parts", []),
        mock.patch.object(envs, "_cancel_non_finite", lambda *_: []),
        mock.patch.object(collector, "_count_faults", lambda *_: None),
        mock.patch.object(collector, "_beat", lambda: None),
        mock.patch.object(worker.params, "_beat", lambda: None),
    ):
        yield


def worker_share(env: str, seconds: float) -> float:
    from a3c.experience.rollout import Rollout
    from a3c.runtime import roles
    from a3c.runtime.compute import one_thread
    from a3c.runtime.launch import build_model
    from a3c.runtime.plan import make_plan
    from a3c.runtime.worker import Worker
    from a3c.shared.counters import Counters

    plan = make_plan({"env": env, "workers": 1})
    link = roles._ChildLink(None, roles.Assignment(plan, "worker", 0, 0), Counters(1))
    with one_thread(1):
        worker = Worker(plan, build_model(plan)[1], link, 0, 1, link.team)
        worker.open_envs()
        rollout = Rollout.over(worker.rollout_fields)

        def timed() -> float:
            began = time.process_time()
            worker.params.pull()
            worker.algorithm.update(worker.collect(rollout, 0), worker.params, 0)
            return time.process_time() - began

        ratios, deadline = [], time.monotonic() + seconds
        while time.monotonic() < deadline:
            before = timed()
            with unguarded(worker):
                without = timed() + timed()
            ratios.append(without / (before + timed()))
    return 1 - statistics.median(ratios)


def main_process_share(env: str, seconds: float) -> float:
    """Of the run's processor time. Besides watching the children, it logs and saves."""

    def ticks(pids: list[int]) -> int:
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
        return sum(int(stat[11]) + int(stat[12]) for stat in stats)

    with training(f"--env {env}") as run:
        run.wait_for((run.folder / "logs/run/rewards.png").exists)  # past its imports
        groups = [run.process.pid], list(run.members())
        before = [ticks(pids) for pids in groups]
        time.sleep(seconds)
        own, total = (ticks(pids) - start for pids, start in zip(groups, before, strict=True))
    return own / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=ENVS)
    parser.add_argument("--seconds", type=float, default=20)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    table_head("env", "guards in a worker", "the whole main process")
    for env in arguments.envs:
        shares = (f(env, arguments.seconds) for f in (worker_share, main_process_share))
        table_row(env, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
