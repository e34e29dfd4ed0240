"""Training from Python. The command line calls this too."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c import system
from a3c.config import values
from a3c.config.parsing import parse_known
from a3c.config.settings import Settings
from a3c.errors import BadInput
from a3c.runtime.processes.child import start_server
from a3c.runtime.processes.signals import as_exceptions

if TYPE_CHECKING:
    from a3c.runtime.monitoring.callback import Callback
    from a3c.runtime.result import TrainResult


def train(
    env: Any = None,
    *,
    config: str | Path | None = None,
    resume: str | Path | bool | None = None,
    callback: "Callback | None" = None,
    **settings: Any,
) -> "TrainResult":
    """Train until a limit is reached. The keywords are the flags; `env` may be a factory.

    `callback(row, run)` sees each row of metrics.jsonl, and may call `run.stop()` or
    `run.call_envs(method, ...)`. If it raises, so does this call, once the model is saved.

    Raises `BadInput` before training starts, `TrainingFailed` if it cannot go on, and
    `KeyboardInterrupt` after a signal. In the last two cases the model has been saved.
    """
    if not (callback is None or callable(callback)):
        raise BadInput("callback must be a function that takes (row, run)")
    common, own = parse_known(settings if env is None else settings | {"env": env})
    flags = common | own
    run: str | bool = bool(resume)
    if resume is not None and not isinstance(resume, bool):
        folder = Path(str(resume))
        if (folder / "last.pt").is_file():
            flags.setdefault("save_model_dir", str(folder.parent))
        if (folder / "config.json").is_file():
            flags.setdefault("log_dir", str(folder.parent))
        try:
            run = values.run_name(folder.name if folder.is_dir() else str(resume))
        except ValueError as error:
            raise BadInput(f"--resume takes the folder or the name of a run: {error}") from None

    is_alone = system.launched_ranks() == 1 or (
        flags.get("topology") == "hogwild" and _may_leave_mpi()
    )
    if is_alone and not (run or config) and flags.get("workers") != 0:
        start_server()  # the fork server imports torch while this process does
    from a3c.envs.lookup import find_source
    from a3c.planning.request import Request

    request = Request(flags, config, run, ranks=1) if is_alone else None
    if request and not run:
        find_source(Settings(**request.common).environment)  # reports a wrong id at once
        if request.common.get("workers") != 0:
            start_server()
    with system.collector_paused():
        from a3c.planning.planner import make_plan
        from a3c.policy.compute import torch_defaults
        from a3c.runtime.launch import launch, launch_ranks

    with torch_defaults():
        with as_exceptions():  # planning builds an env
            plan = make_plan(request) if request else None
        if plan and not plan.topology.uses_mpi:
            return launch(plan, callback)
        return launch_ranks(lambda: plan or make_plan(Request(flags, config, run)), callback)


def _may_leave_mpi() -> bool:
    """Slurm marks every task as a rank, whether or not it is meant to be one."""
    from a3c.runtime.topologies import mpi

    return system.under_slurm() or not mpi.joins_ranks()
