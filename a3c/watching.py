"""Playing games one at a time, in a window or into a video."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import Tensor

from a3c.envs.backends import BACKENDS, original_backend
from a3c.envs.batch import EnvBatch, Episode
from a3c.experience.episodes import Scores, play_episodes
from a3c.policy.compute import one_thread
from a3c.policy.normalizer import Tensors
from a3c.reporting import overlay
from a3c.reporting.video import Recorder, open_video
from a3c.reporting.window import Window, WindowClosed
from a3c.runtime.scoring import Match


def watch(
    match: Match,
    episodes: int,
    *,
    window: bool,
    video: Path | None,
    show_policy: bool,
    every: int,
    on_episode: Callable[[], None],
) -> Scores | None:
    """Shows every `every`th game. None if the window was closed before a game had ended."""
    task, network = match.envs.task, match.network()
    names = [x.name for x in task.atari.action_set(task.atari.load(0))] if task.atari else None
    factory = match.envs
    if not factory.backend.is_original:  # so it draws nothing
        factory = dataclasses.replace(factory, backend=BACKENDS[original_backend(factory.source)])
    if not window:  # envs that draw with pygame would look for a display, and complain
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    games: list[Episode] = []
    with contextlib.ExitStack() as stack, contextlib.suppress(WindowClosed):

        def open_env(seed: int) -> EnvBatch:
            # All close at the end, since closing a pygame env would close our window too.
            numbered = factory.from_index(len(games))
            return stack.enter_context(contextlib.closing(numbered([seed], render=True)))

        seeds = match.seeds(episodes)
        stack.enter_context(one_thread(seeds[0]))
        envs = open_env(seeds[0])
        screens: list[Recorder] = []
        if window:
            title = f"a3c: {factory.source.id}"
            screens.append(stack.enter_context(Window(title, envs.steps_per_second)).show)
        if video:
            screens.append(stack.enter_context(open_video(video, envs.steps_per_second)))

        def show(observation: Tensors, state: Tensor, scores: np.ndarray) -> None:
            if len(games) % every:
                return
            picture = overlay.enlarged(envs.render())
            if show_policy:
                insight = network.inspect(observation, state)
                picture = overlay.with_policy(picture, insight, names, float(scores[0]))
            for screen in screens:
                screen(picture)

        for seed in seeds:
            envs = open_env(seed) if games and not match.is_scarce else envs
            greedy = match.checkpoint.settings.tester.eval_greedy
            games += play_episodes(
                network,
                envs,
                1,
                greedy,
                show,
                record=bool(match.record),
                forfeits=not match.paper_rules,
            )
            on_episode()
    return match.scores(games) if games else None
