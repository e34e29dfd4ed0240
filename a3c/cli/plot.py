"""a3c plot"""

import difflib
from pathlib import Path

from a3c.cli.parser import Parser, checked, nearest
from a3c.config import values
from a3c.config.settings import FileSettings
from a3c.errors import BadInput, printable
from a3c.reporting.run_folder import RunFolder, runs_in
from a3c.storage import ensure_writable

_MAX_PANELS = 12


def run(arguments: list[str], program: str | None) -> None:
    parser = Parser(
        program,
        "Draw reward curves. Runs that differ only in their seed become a mean with a band.",
    )
    parser.add_argument(
        "runs",
        nargs="*",
        metavar="RUN",
        help="the name or folder of a run or a sweep (default: the newest)",
    )
    axis = checked(values.choice("steps", "time", "episodes"))
    parser.add_argument(
        "--x", type=axis, default="steps", metavar="AXIS", help="steps (default), time or episodes"
    )
    parser.add_argument(
        "--smooth",
        type=checked(values.count(0)),
        metavar="N",
        help="average over N points (default: a 25th of them)",
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--y",
        action="append",
        metavar="KEY",
        help="draw this field of metrics.jsonl instead, such as a number of the env's info; "
        "repeat it for more panels",
    )
    what.add_argument(
        "--diagnostics", action="store_true", help="draw entropy, losses, KL and throughput instead"
    )
    parser.add_argument(
        "--out",
        type=checked(values.path),
        metavar="FILE",
        help=".png or .svg (default: rewards.png, diagnostics.png or, with --y, metrics.png)",
    )
    parser.add_argument(
        "-lg",
        "--log-dir",
        type=Path,
        default=FileSettings().log_dir,
        metavar="DIR",
        help="where names are looked up (default: %(default)s)",
    )
    flags = parser.read(arguments)
    subject = "metrics" if flags.y else "diagnostics" if flags.diagnostics else "rewards"
    out = Path(flags.out or f"{subject}.png")
    if len(flags.y or ()) > _MAX_PANELS:
        raise BadInput(f"a plot holds {_MAX_PANELS} panels; give --y fewer times")
    if out.suffix.lower() not in (".png", ".svg", ".pdf") or out.is_dir():
        raise BadInput(f"--out takes a file name that ends in .png, .svg or .pdf, not {out}")
    folders = [folder for name in flags.runs or [None] for folder in _find(name, flags.log_dir)]
    ensure_writable(out.parent, "--out")

    from a3c.reporting import plots

    runs = [plots.Run.read(folder) for folder in folders]
    if not any(rows for run in runs for rows in run.rows.values()):
        raise BadInput(
            f"{folders[0].path / 'metrics.jsonl'} holds no rows; let the run train first"
        )
    smooth = None if flags.smooth is None else max(flags.smooth, 1)
    if flags.y:
        rows = [row for run in runs for kind in run.rows.values() for row in kind]
        logged = list(dict.fromkeys(name for row in rows for name in row if name != "kind"))
        figure = plots.draw_fields(runs, [_field(key, logged) for key in flags.y], flags.x, smooth)
    else:
        draw = plots.draw_diagnostics if flags.diagnostics else plots.draw_rewards
        figure = draw(runs, flags.x, smooth)
    plots.save(figure, out)
    print(f"Wrote {printable(out)}")


def _field(key: str, logged: list[str]) -> str:
    from a3c.envs.metrics import PREFIX

    for name in (key, PREFIX + key):
        if name in logged:
            return name
    alike = difflib.get_close_matches(key, logged, n=40, cutoff=0)
    raise BadInput(f"no row has {key[:100]!r}; give --y one of {', '.join(alike)}")


def _find(name: str | None, log_dir: Path) -> list[RunFolder]:
    known = sorted(log_dir.glob("*/metrics.jsonl"), key=lambda path: path.stat().st_mtime)
    if name is None:
        if not known:
            raise BadInput(f"there is no run in {log_dir}; name a run's folder, or --log-dir")
        return [RunFolder(known[-1].parent)]
    given = Path(name).parent if Path(name).name == "metrics.jsonl" else Path(name)
    for folder in (given, log_dir / name):
        if runs := runs_in(folder):
            return list(map(RunFolder, runs))
    hint = nearest(given.name, [path.parent.name for path in known])
    raise BadInput(f"no run {name!r} with a metrics.jsonl, here or in {log_dir}; {hint}")
