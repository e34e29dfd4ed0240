"""What training costs: steps a second, the back ends, the guards against faults, and memory."""

import argparse
import contextlib
import math
import os
import signal
import statistics
import time
from collections.abc import Iterator
from unittest import mock

import numpy as np

from harness import CORES, results
from harness.emulator import bare_speed
from harness.runs import memory_mb, training

PONG = "PongNoFrameskip-v4"
TRAINING_TURN, EMULATOR_TURN = 3.0, 1.5  # seconds; the run's clock skips a pause that long
WARM_STEPS = 5000  # for each worker; by then all have built their envs
BACKENDS = {
    PONG: ("ale", "gymnasium", "envpool"),
    **dict.fromkeys(("CartPole-v1", "LunarLander-v3", "HalfCheetah-v5"), ("gymnasium", "envpool")),
}


def throughput(table: results.Table, arguments: argparse.Namespace) -> None:
    """Training and the emulator take short turns, since a shared machine's speed drifts."""
    workers = arguments.workers
    for algo in arguments.algos:
        with training(f"--env {PONG} --algo {algo} -w {workers} {arguments.flags}") as run:
            run.wait_for(lambda: run.latest("steps") >= WARM_STEPS * workers)
            first, bare = run.rows("train")[-1], []
            for _ in range(math.ceil(arguments.seconds / TRAINING_TURN)):
                with run.paused():
                    bare.append(bare_speed(workers, EMULATOR_TURN))
                time.sleep(TRAINING_TURN)
            last, members = run.rows("train")[-1], run.members()
            stepping = [pid for pid in members if members[pid][4:].startswith(("worker", "actor"))]
            memory = {
                "MB of a worker's own": max(memory_mb(pid, "Private") for pid in stepping),
                "MB in all": sum(memory_mb(pid, "Pss:") for pid in members),
            }
            run.process.send_signal(signal.SIGINT)
            run.process.wait()
        speed = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])
        figures = {"Steps/s": speed, "Of the bare emulator": f"{speed / statistics.mean(bare):.0%}"}
        case = {"Algorithm": algo, "Workers": workers, "Flags": arguments.flags}
        table.add(case, figures | memory)


def _plan(env: str, **settings: object):
    from a3c.planning.planner import make_plan
    from a3c.planning.request import Request

    return make_plan(Request({"env": env, "workers": 1} | settings))


def backends(table: results.Table, arguments: argparse.Namespace) -> None:
    """Microseconds for one env's step, in a batch of 16. Taking turns cancels drift."""
    for env, names in BACKENDS.items():
        batches = {name: _plan(env, backend=name).envs(range(16)) for name in names}
        times: dict[str, list[float]] = {name: [] for name in names}
        for envs in batches.values():
            envs.reset()
        for turn in range(200):
            for name, envs in batches.items():
                actions = np.full((16, envs.action_codec.width), turn % 2)
                began = time.perf_counter()
                envs.step(actions)
                times[name].append(time.perf_counter() - began)
        table.add({"Env": env}, {x: round(statistics.median(times[x]) / 16 * 1e6) for x in names})


@contextlib.contextmanager
def _unguarded(worker) -> Iterator[None]:
    """No check for NaN or spikes, no copy to fall back on, no fault count and no heartbeat.

    The gradient's norm stays, since clipping needs it.
    """
    envs, collector = worker._envs, worker._collector
    with (
        mock.patch.object(envs, "_float_keys", []),
        mock.patch.object(envs, "_cancel_non_finite", lambda *_: []),
        mock.patch.object(collector, "_spike_clipper", None),
        mock.patch.object(collector, "_count_faults", lambda *_: None),
        mock.patch.object(collector, "_heartbeat", lambda: None),
        mock.patch.object(worker.optimizer, "_heartbeat", lambda: None),
        contextlib.ExitStack() as stack,
    ):
        for updater in worker.weights._updaters.values():
            stack.enter_context(mock.patch.object(updater, "_clips", False))
        yield


def _guards_share(env: str, seconds: float) -> float:
    from a3c.experience.rollout import Rollout
    from a3c.runtime.processes.jobs import Assignment, ChildLink
    from a3c.runtime.worker import Worker
    from a3c.shared.communicator import Communicator
    from a3c.shared.counters import Counters

    plan = _plan(env, compile=False)  # the path without guards is not compiled
    shared = plan.share()[1]
    link = ChildLink(None, Assignment(plan, None, 0), Counters(1), shared.model)
    worker = Worker(plan, shared, link, 0, 1, Communicator())
    worker.open_envs()
    rollout = Rollout.over(worker.rollout_fields)

    def timed() -> float:
        began = time.process_time()
        worker.learn(worker.act(rollout, 0), 0)
        return time.process_time() - began

    ratios, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        before = timed()
        with _unguarded(worker):
            without = timed() + timed()
        ratios.append(without / (before + timed()))
    return 1 - statistics.median(ratios)


def guards(table: results.Table, arguments: argparse.Namespace) -> None:
    """Rollouts with and without them, in turn, in one worker."""
    for env in (PONG, "CartPole-v1"):
        share = _guards_share(env, arguments.seconds / 3)
        table.add({"Env": env}, {"Share of a worker's time": f"{share:.1%}"})


def main() -> None:
    parts = {part.__name__: part for part in (throughput, backends, guards)}
    parser = results.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--algos", nargs="+", default=["a3c", "ppo"])
    parser.add_argument("--workers", type=int, default=CORES)
    parser.add_argument("--flags", default="", help="more flags for main.py")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # before torch loads
    for name in arguments.parts:
        parts[name](results.Table(name, arguments.record), arguments)


if __name__ == "__main__":
    main()
