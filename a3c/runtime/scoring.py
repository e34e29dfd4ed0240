"""Playing many games with a saved model, on any number of processes, with one result."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path

from a3c import system
from a3c.envs.batch import Episode
from a3c.envs.factory import EnvFactory, draw_seeds
from a3c.errors import TrainingFailed
from a3c.experience.demonstration_files import write_episodes
from a3c.experience.episodes import Scores, play_episodes
from a3c.models.checkpoint import Checkpoint
from a3c.policy.compute import one_thread, select_device
from a3c.policy.network import Network
from a3c.runtime.processes.child import Child, Ending, Failure

_SCORING_STREAM = 3
_MAX_BATCH = 16
_CHEAP_EPISODES = 200  # this many games with no images take about as long as starting processes

Seeds = list[int]


@dataclass(frozen=True)
class Match:
    checkpoint: Checkpoint
    envs: EnvFactory
    paper_rules: bool = False  # an Atari game is never forfeited, and keeps its score if cut
    record: Path | None = None  # where to save the games as demonstrations

    @property
    def is_scarce(self) -> bool:
        """Whether it was trained with one instance of the env, so that a second may fail."""
        settings = self.checkpoint.settings
        instances = 1 if self.envs.task.vector_size else settings.rollouts.envs_per_worker
        return (
            instances == settings.processes.worker_count == 1 and not settings.tester.eval_episodes
        )

    def scores(self, games: list[Episode]) -> Scores:
        """Also saves the games, if that was asked for."""
        if self.record:
            write_episodes(self.record, games)
        return Scores.of(games, self.envs.task.atari is not None and not self.paper_rules)

    def seeds(self, episodes: int) -> Seeds:
        return draw_seeds(episodes, self.checkpoint.settings.processes.seed, _SCORING_STREAM)

    def network(self) -> Network:
        settings = self.checkpoint.settings.processes
        return self.checkpoint.network().to(select_device(settings.gpus, 0, settings.seed))


def play_match(
    match: Match, episodes: int, workers: int | None, on_episode: Callable[[], None]
) -> list[Episode]:
    # The batches depend on the number of games alone. Rounding differs between batch sizes,
    # so batches that followed the number of workers would change the returns.
    size, seeds = min(math.ceil(episodes / 4), _MAX_BATCH), match.seeds(episodes)
    size = match.envs.task.vector_size or (1 if match.is_scarce else size)
    batches = [seeds[start : start + size] for start in range(0, episodes, size)]
    if workers is None:
        costly = match.envs.task.observations.has_images or episodes > _CHEAP_EPISODES
        workers = system.usable_cores() if costly and not match.is_scarce else 1
    workers = min(workers, len(batches))
    results = _in_children(match, batches, workers) if workers > 1 else _play(match, batches)
    games = {}
    for seed, game in results:
        games[seed] = game
        on_episode()
    return [games[seed] for seed in seeds]


def _play(
    match: Match, batches: list[Seeds], on_step: Callable[..., None] = lambda *_: None
) -> Iterator[tuple[int, Episode]]:
    greedy = match.checkpoint.settings.tester.eval_greedy
    network = match.network()
    for seeds in batches:
        with one_thread(seeds[0]), contextlib.closing(match.envs(seeds)) as envs:
            select_device(match.checkpoint.settings.processes.gpus, 0, seeds[0])
            games = play_episodes(
                network,
                envs,
                len(seeds),
                greedy,
                on_step,
                record=bool(match.record),
                forfeits=not match.paper_rules,
            )
        yield from zip(seeds, games, strict=True)


def _evaluator(connection: Connection, job: tuple[Match, list[Seeds]]) -> None:
    system.keep_freed_memory()
    Ending.patient = True
    for result in _play(*job, Ending.check):
        connection.send(result)
    connection.send(None)


def _in_children(match: Match, batches: list[Seeds], workers: int) -> Iterator[tuple[int, Episode]]:
    with contextlib.ExitStack() as cleanup:
        busy = []
        for i in range(workers):
            own = replace(match, envs=match.envs.from_index(i * len(batches[0])))
            busy.append(Child(f"evaluator {i}", _evaluator, (own, batches[i::workers])))
            cleanup.callback(busy[-1].end)
        for child in busy:  # so that all close their envs at once
            cleanup.callback(child.dismiss)
        while busy:
            wait([child.connection for child in busy], 0.5)
            for child in list(busy):
                dead = child.exit_code is not None
                for message in child.messages():
                    if isinstance(message, Failure):
                        raise TrainingFailed(
                            f"{child.name} {message.cause}; --workers 0 shows more"
                        )
                    if message is None:
                        busy.remove(child)
                    else:
                        yield message
                if dead and child in busy:
                    raise TrainingFailed(f"{child.name} {child.death().cause}")
