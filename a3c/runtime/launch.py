"""Builds the shared model and the run's files, then hands over to a topology."""

import contextlib
import dataclasses
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from a3c import references
from a3c.errors import BadInput, Interrupted, TrainingFailed, describe, printable
from a3c.experience import replay_files
from a3c.experience.replay import replay_bytes
from a3c.policy.build import build_network
from a3c.policy.checkpoint import plain_settings
from a3c.policy.network import Network
from a3c.reporting.reporter import Reporter
from a3c.reporting.run_folder import RunFolder
from a3c.runtime import mpi
from a3c.runtime.compute import one_thread
from a3c.runtime.inline import InlineLink
from a3c.runtime.monitor import Monitor
from a3c.runtime.plan import Plan, known_threshold
from a3c.runtime.signals import StopSignals
from a3c.runtime.supervisor import Supervisor
from a3c.runtime.worker import Worker, process_seed
from a3c.shared.model import SharedModel
from a3c.shared.parameters import Team


@dataclass(frozen=True)
class TrainResult:
    run_name: str
    log_dir: Path
    best_model: Path
    last_model: Path
    stop_reason: str
    steps: int
    episodes: int
    seconds: float
    steps_per_second: float
    best_reward: float | None
    best_success_rate: float | None


def build_model(plan: Plan) -> tuple[Network, SharedModel]:
    network = build_network(plan.task, plan.settings)
    if plan.start:
        plan.start.load_into(network)
    model = SharedModel(network, plan.settings, plan.settings.worker_count)
    if plan.start and plan.resumed:
        model.load_optimizer_state(plan.start.optimizer)
    return network, model


class Lead:
    """The process that owns the run's files: the main process, or rank 0."""

    def __init__(self, plan: Plan, signals: StopSignals, cleanup: contextlib.ExitStack) -> None:
        self.network, self.model = build_model(plan)
        notes = plan.notes + _replay_notes(plan)
        self._folder = cleanup.enter_context(
            RunFolder.claim(plan.settings, plan.envs.source.name, plan.resumed)
        )
        settings = dataclasses.replace(plan.settings, run_name=self._folder.name)
        self.plan, self.signals = dataclasses.replace(plan, settings=settings), signals
        replay_files.discard_pending(self.plan.model_folder)
        self._folder.write_config(plain_settings(settings))
        solved = known_threshold(plan.envs.source)
        reporter = cleanup.enter_context(Reporter(settings, plan.envs, self._folder, solved))
        reporter.introduce(sum(p.numel() for p in self.network.parameters() if p.requires_grad))
        for note in notes:
            reporter.note(note)
        for warning in plan.warnings:
            reporter.warn(warning)
        self.monitor = Monitor(self.plan, self.network, self.model, reporter)

    def conduct(self, training: Callable[[], None]) -> TrainResult:
        """However `training` ends, the model and the summary are saved."""
        monitor, error = self.monitor, None
        try:
            training()
        except Interrupted:
            monitor.stop("interrupted")
        except (TrainingFailed, BadInput) as failure:
            error = str(failure)
        except Exception as failure:
            error = describe(failure)
            monitor.reporter.warn(f"The main process raised {error}.", traceback.format_exc())
        if error:
            monitor.stop("error")
        settings, models = self.plan.settings, self.plan.model_folder
        saves_replay = settings.save_replay and settings.off_policy
        if saves_replay and not replay_files.commit(models, settings.worker_count):
            monitor.reporter.warn(
                f"The replay buffer was not saved in {models}: the disk is full, or a worker "
                "did not finish. Any buffer saved earlier is kept."
            )
        summary = monitor.finish(error)
        fields = {
            f.name: summary[f.name] for f in dataclasses.fields(TrainResult) if f.name in summary
        }
        saver, folder = monitor.saver, self._folder
        return TrainResult(folder.name, folder.path, saver.best_path, saver.last_path, **fields)


def _replay_notes(plan: Plan) -> list[str]:
    settings = plan.settings
    if not settings.off_policy:
        return []
    size = replay_bytes(plan.task, settings)
    notes = [f"Replay memory: {size / 1e6:,.0f} MB when full, for {settings.replay_size:,} steps"]
    if plan.resumed:
        kept = replay_files.saved_steps(plan.model_folder)
        notes.append(
            f"Restoring {kept:,} steps of replay"
            if kept
            else "The replay buffer starts empty; --save-replay keeps it for the next --resume"
        )
    return notes


def launch(plan: Plan) -> TrainResult:
    """A run on this machine alone."""
    signals = StopSignals()
    with signals.caught(), one_thread(process_seed(plan, 0)), contextlib.ExitStack() as cleanup:
        lead = Lead(plan, signals, cleanup)
        plan, model, monitor = lead.plan, lead.model, lead.monitor

        def in_this_process() -> None:
            with signals.raising():
                link = InlineLink(plan, model, monitor, Team(), signals)
                Worker(plan, model, link, 0, process_seed(plan, 0), link.team).act_and_learn()

        def with_children() -> None:
            Supervisor(plan, model, lead.network.state_size, monitor, signals).run()

        result = lead.conduct(with_children if plan.settings.workers else in_this_process)
    if signals.received:
        raise Interrupted(signals.received)
    return result


def launch_ranks(planner: Callable[[], Plan]) -> TrainResult:
    """A run under MPI. Only rank 0 reads or writes any file; every rank returns the result."""
    team, signals = mpi.MpiTeam(), StopSignals()
    references.search_current_folder()  # the plan may hold classes from the user's module
    with signals.caught(), contextlib.ExitStack() as cleanup:
        cleanup.enter_context(one_thread(0))
        lead, refusal = None, None
        try:
            try:
                lead = None if team.rank else Lead(planner(), signals, cleanup)
            except BadInput as error:
                refusal = str(error)
            plan, refusal = team.broadcast((lead and lead.plan, refusal))
            if refusal is None:
                result = _run_rank(plan, lead, team, signals)
        except BaseException as error:
            cleanup.close()
            known = isinstance(error, TrainingFailed | BadInput | Interrupted)
            text = str(error) if known else traceback.format_exc()
            print(printable(f"Error on rank {team.rank}: {text}"), file=sys.stderr)
            team.abort()
    if refusal is not None:
        raise BadInput(refusal if team.rank == 0 else "")
    if signals.received:
        raise Interrupted(signals.received)
    return result


def _run_rank(
    plan: Plan, lead: Lead | None, team: mpi.MpiTeam, signals: StopSignals
) -> TrainResult:
    model = lead.model if lead else build_model(plan)[1]
    team.copy_from_lead(model.weights)
    seed = process_seed(plan, team.rank)

    def training() -> None:
        link = InlineLink(plan, model, lead.monitor if lead else None, team, signals)
        with one_thread(seed), mpi.watchdog(team, link, plan.settings.timeout):
            if plan.settings.topology == "mpi":
                Worker(plan, model, link, team.rank, seed, team).act_and_learn()
            elif lead:
                mpi.learn(Worker(plan, model, link, 0, seed, Team()), team, model)
            else:
                mpi.act(Worker(plan, model, link, team.rank - 1, seed, None), team, model)

    if not lead:
        training()
    result: TrainResult = team.broadcast(lead and lead.conduct(training))
    return result
