"""Starts a planned run: builds the shared model and the run's files, then runs the topology."""

import contextlib
import dataclasses
import io
import itertools
import sys
import traceback
from collections.abc import Callable

import torch

from a3c import references, system
from a3c.config.learning import ActorCriticSettings
from a3c.errors import BadInput, Interrupted, TrainingFailed, describe, printable
from a3c.policy.compute import one_thread
from a3c.policy.network import Network
from a3c.reporting.advice import CollapseWatch
from a3c.reporting.fingerprint import env_digest
from a3c.reporting.reporter import Reporter
from a3c.reporting.run_folder import RunFolder
from a3c.reporting.runs import is_experiment
from a3c.runtime import saved_replay
from a3c.runtime.monitoring import banner
from a3c.runtime.monitoring.callback import Callback
from a3c.runtime.monitoring.monitor import Monitor
from a3c.runtime.plan import Plan, SharedState
from a3c.runtime.processes.signals import StopSignals
from a3c.runtime.processes.trackers import TrackerProcess
from a3c.runtime.result import TrainResult
from a3c.runtime.topologies.base import Run
from a3c.runtime.topologies.mpi import MpiCommunicator
from a3c.runtime.topologies.table import TRAIN
from a3c.runtime.topology import ACTOR_LEARNER
from a3c.shared.communicator import Communicator
from a3c.shared.memory import size_of
from a3c.storage import refusing_open_files
from a3c.tracking.base import TrackedRun, without_secrets

_SETTINGS_BYTES = 10_000  # about what a model file holds besides its tensors


class Lead:
    """The process that owns the run's files: the main process, or rank 0."""

    @refusing_open_files()
    def __init__(
        self, plan: Plan, cleanup: contextlib.ExitStack, callback: Callback | None
    ) -> None:
        self.network, self.shared = plan.share()
        _check_file_size(plan, self.network, self.shared)
        source, replay_notes = plan.envs.source, saved_replay.describe(plan)
        topic = source.name, plan.algorithm.__name__.lower()
        folder = self._folder = cleanup.enter_context(
            RunFolder.claim(plan.settings.files, topic, plan.resumed)
        )
        settings = plan.settings.replace(run_name=folder.name)
        plan = self.plan = dataclasses.replace(plan, settings=settings)
        saved_replay.prepare_folder(plan)
        folder.write_config(plan.saved_settings.to_plain() | {"env_digest": env_digest(source)})
        folder.start_episodes(plan.first_progress.steps)
        reporter = Reporter(settings, source, folder, _collapse_watch(plan))
        cleanup.callback(reporter.close)
        for line in (*banner.opening_lines(plan, self.network, folder.path), *replay_notes):
            reporter.note(line)
        for warning in plan.warnings:
            reporter.warn(warning)
        _start_trackers(plan, folder, reporter)
        self.monitor = Monitor(plan, self.network, self.shared, reporter, callback)
        cleanup.callback(self.monitor.clock.end)

    def train(self, signals: StopSignals, world: Communicator) -> TrainResult:
        """Run the topology. However training ends, the model and the summary are saved."""
        plan, monitor, error = self.plan, self.monitor, None
        run = Run(plan, self.shared, self.network.state_size, monitor, signals, world)
        try:
            TRAIN[plan.topology](run)
        except Interrupted:
            monitor.stop("interrupted")
        except (TrainingFailed, BadInput) as failure:
            error = str(failure)
        except Exception as failure:
            error = describe(failure)
            monitor.reporter.warn(f"The main process raised {error}.", traceback.format_exc())
        if error:
            monitor.stop("error")
        summary = monitor.finish(error)
        fields = {
            f.name: summary[f.name] for f in dataclasses.fields(TrainResult) if f.name in summary
        }
        saver, folder = monitor.saver, self._folder
        return TrainResult(folder.name, folder.path, saver.best_path, saver.last_path, **fields)


def _check_file_size(plan: Plan, network: Network, shared: SharedState) -> None:
    """Refuse a run whose last.pt or rollout queue would exceed `ulimit -f`."""
    torch.save([network.state_dict(), shared.optimizer.state_dict()], model := io.BytesIO())
    system.check_file_size(model.tell() + _SETTINGS_BYTES)
    if plan.topology == ACTOR_LEARNER:
        slots = plan.workers * plan.settings.queue.queue_depth
        system.check_file_size(slots * size_of(plan.rollout_fields(network.state_size)))


def _start_trackers(plan: Plan, folder: RunFolder, reporter: Reporter) -> None:
    names, logs = plan.settings.files.trackers, folder.path.absolute()
    trackers = [
        TrackerProcess(name, plan.home, reporter.note, reporter.warn_once) for name in names
    ]
    settings, steps = without_secrets(plan.settings.to_plain()), plan.first_progress.steps
    # A search keeps the runs that confirm its result in a sweep inside its own folder.
    groups = [None, *(x.name for x in itertools.takewhile(is_experiment, logs.parents))]
    run = TrackedRun(plan.run_id, folder.name, groups[-1], settings, logs, steps)
    reporter.trackers.start(trackers, run)


def _collapse_watch(plan: Plan) -> CollapseWatch | None:
    own, target = plan.algorithm_settings, plan.settings.limits.target_reward
    # The warning is about the entropy bonus. Low entropy is normal when imitating an expert.
    if not isinstance(own, ActorCriticSettings) or hasattr(own, "demonstrations"):
        return None
    good_enough = plan.envs.source.solved_score if target is None else target
    return CollapseWatch(plan.task.actions, own.entropy_coef, plan.settings.optim.lr, good_enough)


def launch(plan: Plan, callback: Callback | None = None) -> TrainResult:
    """Run the plan on this machine, without MPI. Raises `Interrupted` after a stop signal."""
    signals = StopSignals()
    with signals.caught(), one_thread(plan.seed(0)), contextlib.ExitStack() as cleanup:
        result = Lead(plan, cleanup, callback).train(signals, Communicator())
    if signals.received:
        raise Interrupted(signals.received)
    return result


def launch_ranks(planner: Callable[[], Plan], callback: Callback | None = None) -> TrainResult:
    """Run under MPI. Every rank calls this, and every rank returns the result.

    Only rank 0 calls `planner` and `callback`, and only rank 0 reads or writes files.
    """
    world, signals = MpiCommunicator(), StopSignals()
    references.search_current_folder()  # the plan may hold classes from the user's module
    with signals.caught(), contextlib.ExitStack() as cleanup:
        cleanup.enter_context(one_thread(0))
        lead, refusal = None, None
        try:
            try:
                lead = None if world.rank else Lead(planner(), cleanup, callback)
            except BadInput as error:
                refusal = str(error)
            plan, refusal = world.broadcast((lead and lead.plan, refusal))
            if refusal is None:
                result = _train_rank(plan, lead, world, signals)
        except BaseException as error:
            cleanup.close()
            known = isinstance(error, TrainingFailed | BadInput | Interrupted)
            text = str(error) if known else traceback.format_exc()
            print(printable(f"Error on rank {world.rank}: {text}"), file=sys.stderr)
            world.abort()
    if refusal is not None:
        raise BadInput(refusal if world.rank == 0 else "")
    if signals.received:
        raise Interrupted(signals.received)
    return result


def _train_rank(
    plan: Plan, lead: Lead | None, world: Communicator, signals: StopSignals
) -> TrainResult:
    """Give every rank the demonstrations and initial weights of rank 0, and then train."""
    demonstrations = lead and lead.shared.demonstrations
    arrays = world.broadcast(demonstrations and demonstrations.arrays)
    network, shared = (lead.network, lead.shared) if lead else plan.share(arrays)
    world.broadcast_tensor(shared.model.weights)
    if not lead:
        TRAIN[plan.topology](Run(plan, shared, network.state_size, None, signals, world))
    result: TrainResult = world.broadcast(lead and lead.train(signals, world))
    return result
