"""a3c eval"""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.cli.parser import Parser, checked
from a3c.config import values
from a3c.config.options import flag
from a3c.config.settings import OPTIONS, FileSettings
from a3c.errors import BadInput, printable
from a3c.reporting import text

if TYPE_CHECKING:
    from a3c.experience.episodes import Scores

_MATCH_OPTIONS = (
    *("env", "env_kwargs", "env_config", "encoder", "algo", "seed", "greedy", "backend"),
    *(
        "max_episode_length",
        "skip_rate",
        "gpu_id",
        "record",
        "wrapper",
        "env_threads",
        "paper_rules",
    ),
)


def build_parser(program: str | None) -> Parser:
    parser = Parser(
        program,
        "Score, watch or record a trained model. Unless a flag says otherwise, it plays as it "
        "was tested in training.",
        usage="%(prog)s (--model PATH | --env ID) [flags]",
    )

    def as_in_training(group: Any, name: str, help: str, **more: Any) -> None:
        option = OPTIONS[name]
        flags = filter(None, [option.short, flag(name)])
        group.add_argument(
            *flags, type=checked(option.parse), metavar=option.metavar, help=help, **more
        )

    which = parser.add_argument_group("model")
    which.add_argument(
        "--model",
        type=checked(values.path),
        metavar="PATH",
        help="a .pt or .dat file, or a run's name",
    )
    as_in_training(which, "env", "take this env's newest best model, or play --model on this env")
    as_in_training(
        which,
        "load_model_dir",
        "where --env looks (default: %(default)s)",
        default=FileSettings().save_model_dir,
    )
    as_in_training(which, "encoder", "your encoder, if it has moved since training")
    as_in_training(which, "algo", "your algorithm, if it has moved since training")
    as_in_training(
        which, "env_config", "for a .dat file: its crops (default: config.json, if present)"
    )
    which.add_argument("-hs", "--hidden-size", help=argparse.SUPPRESS)  # read from the weights
    # rl_a3c_pytorch's evaluation script has these; here there is nothing for them to do.
    which.add_argument("-lg", "-lgd", "--log-dir", help=argparse.SUPPRESS)
    which.add_argument("-nge", "--new-gym-eval", action="store_true", help=argparse.SUPPRESS)

    games = parser.add_argument_group("games")
    positive = checked(values.count(1, 10**7))
    games.add_argument(
        "-ne",
        "--num-episodes",
        type=positive,
        metavar="N",
        help="(default: 30, or 1 when watching)",
    )
    as_in_training(games, "seed", "(default: %(default)s)", default=1)
    mode = games.add_mutually_exclusive_group()
    mode.add_argument(
        "--greedy", action="store_const", const=True, help="take the likeliest action"
    )
    mode.add_argument(
        "--stochastic", dest="greedy", action="store_const", const=False, help="sample actions"
    )
    as_in_training(games, "env_kwargs", "change keyword arguments of the environment")
    as_in_training(games, "max_episode_length", "cut games after N steps")
    games.add_argument(
        "--wrapper",
        nargs="+",
        action="extend",
        metavar="MODULE:NAME",
        help="in place of the model's own wrappers; 'none' drops them",
    )
    games.add_argument(
        "--paper-rules",
        action="store_true",
        help="score Atari as papers do: forfeit no stalled game, and take a cut one as it stands",
    )
    as_in_training(games, "env_threads", "threads that build and step the envs")
    as_in_training(games, "skip_rate", "repeat each action N times")
    as_in_training(games, "backend", "(default: ale for Atari, else gymnasium)")
    as_in_training(games, "workers", "processes; they do not change the returns (default: by cost)")
    games.add_argument(
        "-gid",
        "--gpu-id",
        type=checked(values.count(-1, 1023)),
        default=-1,
        metavar="ID",
        help="(default: -1, the CPU)",
    )

    output = parser.add_argument_group("output")
    output.add_argument(
        "-r", "--render", action="store_true", help="play in a window, at game speed"
    )
    output.add_argument(
        "--video", type=checked(values.path), metavar="FILE", help="record to .webm, .mp4 or .gif"
    )
    output.add_argument(
        "--record",
        type=checked(values.path),
        metavar="FILE",
        help="save the games, as .npz, for --demonstrations",
    )
    output.add_argument(
        "--show-policy",
        action="store_true",
        help="draw action probabilities and value beside the game",
    )
    output.add_argument(
        "-rf",
        "--render-freq",
        type=positive,
        default=1,
        metavar="N",
        help="show every Nth game (default: 1)",
    )
    output.add_argument("--json", action="store_true", help="make standard output one JSON object")
    return parser


def run(arguments: list[str], program: str | None) -> None:
    flags = build_parser(program).read(arguments)
    if not (flags.model or flags.env):
        raise BadInput("say which model to play, with --model PATH or --env ID")
    if flags.show_policy and not (flags.render or flags.video):
        raise BadInput("--show-policy draws beside the game; add --render or --video FILE")
    with _output_to_stderr() if flags.json else contextlib.nullcontext():
        scores = _play(flags)
        if scores and flags.record:
            print(f"Demonstrations: {printable(flags.record)}")
    if scores and flags.json:
        fields = (
            "mean",
            "std",
            "min",
            "max",
            "confidence_interval",
            "returns",
            "lengths",
            "cut_short",
            "forfeits",
            "info",
        )
        result = {name: getattr(scores, name) for name in fields}
        if scores.success_rate is not None:
            result["success_rate"] = scores.success_rate
        print(json.dumps(result))
    elif scores:
        print(*_summary(scores), sep="\n")


def _play(flags: argparse.Namespace) -> "Scores | None":
    from a3c import evaluation  # noqa: F401  (an exception would garble torch's import)
    from a3c.runtime.processes.signals import as_exceptions

    with as_exceptions():  # so that the envs are closed
        return _play_episodes(flags)


def _play_episodes(flags: argparse.Namespace) -> "Scores | None":
    from a3c import evaluation
    from a3c.models.library import find_model, other_rules_note

    path = Path(flags.model or find_model(Path(flags.load_model_dir), "best.pt", flags.env))
    options = {name: getattr(flags, name) for name in _MATCH_OPTIONS}
    if not flags.model:
        print(f"Model: {printable(path)}", flush=True)
        if flags.env and (note := other_rules_note(path, flags.env)):
            print(note, flush=True)
    if not (flags.render or flags.video):
        episodes = flags.num_episodes or evaluation.DEFAULT_EPISODES
        with _progress_bar(episodes) as advance:
            return evaluation.evaluate(
                path, episodes, workers=flags.workers, on_episode=advance, **options
            )

    from a3c.watching import watch

    match, episodes = evaluation.prepare_match(path, **options), flags.num_episodes or 1
    with _progress_bar(episodes) as advance:
        scores = watch(
            match,
            episodes,
            window=flags.render,
            video=Path(flags.video) if flags.video else None,
            show_policy=flags.show_policy,
            every=flags.render_freq,
            on_episode=advance,
        )
    if flags.video and Path(flags.video).exists():
        print(f"Video: {printable(flags.video)}")
    return scores


def _summary(scores: "Scores") -> Iterator[str]:
    count, interval = len(scores.returns), scores.confidence_interval
    line = f"Mean reward {text.score(scores.mean)} over {count} game{'s' * (count > 1)}"
    yield line + (f" (95% interval {' to '.join(map(text.score, interval))})" if interval else "")
    yield (
        f"std {text.score(scores.std)}, min {text.score(scores.min)}, "
        f"max {text.score(scores.max)}, mean length {sum(scores.lengths) / count:,.0f}"
    )
    if scores.success_rate is not None:
        yield f"Success rate {scores.success_rate:.0%}"
    if scores.info:
        yield "Means of the env's own numbers, at the end of a game:"
    for name, value in scores.info.items():
        yield f"  {text.one_line(name):<24} {text.score(value):>10}"
    if scores.cut_short:
        yield f"{scores.cut_short} of {count} games were cut short (--max-episode-length)"
    if scores.forfeits:
        yield f"{scores.forfeits} of {count} games stalled and were forfeited (see --paper-rules)"


@contextlib.contextmanager
def _progress_bar(games: int) -> Iterator[Callable[[], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        "games",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    # A signal ends this command at once, so the cursor must never be hidden.
    console.show_cursor = lambda show=True: False  # type: ignore[method-assign]
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("", total=games)
    with bar if sys.stderr.isatty() else contextlib.nullcontext():
        yield lambda: bar.advance(task)


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """For everything that prints, the user's env and child processes included."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
