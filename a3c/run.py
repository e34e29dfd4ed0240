"""Training from Python. The command line calls this too."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.config import values
from a3c.config.files import read_settings
from a3c.config.settings import parse_settings
from a3c.errors import BadInput
from a3c.runtime import machine, processes
from a3c.runtime.plan import Plan, make_plan

if TYPE_CHECKING:
    from a3c.runtime.launch import TrainResult


def train(
    env: Any = None,
    *,
    config: str | Path | None = None,
    resume: str | Path | bool | None = None,
    **settings: Any,
) -> "TrainResult":
    """Train until a limit is reached. The keywords are the flags; `env` may be a factory.

    Raises `BadInput` before training starts, `TrainingFailed` if it cannot go on, and
    `KeyboardInterrupt` after a signal. In the last two cases the model has been saved.
    """
    flags = parse_settings(settings if env is None else settings | {"env": env})
    run: str | bool = bool(resume)
    if resume is not None and not isinstance(resume, bool):
        folder = Path(str(resume))
        if (folder / "last.pt").is_file():
            flags.setdefault("save_model_dir", str(folder.parent))
        try:
            run = values.run_name(folder.name if folder.is_dir() else str(resume))
        except ValueError as error:
            raise BadInput(f"--resume takes the folder or the name of a run: {error}") from None

    def planner() -> Plan:
        return make_plan((read_settings(config) if config else {}) | flags, run)

    plan = planner() if machine.launched_ranks() == 1 else None
    if plan and not plan.is_inline:
        processes.start_server(envpool=plan.settings.backend == "envpool")
    from a3c.runtime import launch  # torch loads here, while the server loads it too

    if plan is None or plan.settings.topology == "mpi":
        return launch.launch_ranks(planner)
    return launch.launch(plan)
