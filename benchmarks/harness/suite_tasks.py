"""The suite's tasks. A score of 0 is a task's `poor` return, and 1 is its `good` one."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import a3c
from examples.operations import inventory, maintenance, pricing, queues

from harness.trainer import SCORING_SEED

Reference = float | Callable[[Any], Any]  # a return, or a policy whose return is measured
_TOYS, _OPERATIONS = "harness.toy_tasks:", "examples.operations."


class Task(NamedTuple):
    family: str
    env: str
    steps: int
    episodes: int  # that score one model
    poor: Reference  # random play, or the obvious wrong policy
    good: Reference  # the best known policy, or the env's solved score
    settings: dict[str, Any] = {}  # noqa: RUF012  (that describe the task; never tuning)


def _toy(family: str, name: str, *figures: Any, **keywords: Any) -> Task:
    return Task(family, _TOYS + name, *figures, {"env_kwargs": keywords})


def _imitating(expert: str, env: str, *figures: Any, **keywords: Any) -> Task:
    settings = {"expert": f"harness.experts:{expert}", "env_kwargs": keywords}
    return Task("imitation", env, *figures, settings)


def _thermostat(observation: Any) -> int:
    return 1 + round(min(max(observation[1] - observation[0], -1), 1))


def _heater(observation: Any) -> list[float]:
    return [min(max(observation[1] - observation[0], -1), 1)]


# fmt: off
TUNING = {
    "CartPole": Task("control", "CartPole-v1", 40_000, 10, 22, 500),
    "Acrobot": Task("control", "Acrobot-v1", 30_000, 10, -500, -80),
    "Pendulum": Task("control", "Pendulum-v1", 80_000, 20, -1200, -150),
    "LunarLander": Task("control", "LunarLander-v3", 160_000, 10, -180, 250),
    "Hopper": Task("MuJoCo", "Hopper-v5", 160_000, 4, 20, 2500),
    "HalfCheetah": Task("MuJoCo", "HalfCheetah-v5", 160_000, 2, -280, 4000),
    "Swimmer": Task("MuJoCo", "Swimmer-v5", 240_000, 2, 0, 280),
    "Shop": Task("operations", _OPERATIONS + "inventory:Shop", 160_000, 32,
        lambda _: 6, inventory.base_stock),
    "Warehouse": Task("operations", _OPERATIONS + "inventory:Shop", 80_000, 16,
        lambda _: 35, functools.partial(inventory.base_stock, level=170, max_order=120),
        {"env_kwargs": {"mean_demand": 40, "max_order": 120}}),
    "Sorting": _toy("operations", "Sorting", 24_000, 16, 25 / 16, 25),
    "Tickets": Task("operations", _OPERATIONS + "pricing:Tickets", 80_000, 128,
        lambda _: 5, pricing.optimal),
    "MountainCar": Task("sparse", "MountainCar-v0", 160_000, 10, -200, -110),
    "MountainCarContinuous": Task("sparse", "MountainCarContinuous-v0", 40_000, 4, 0, 92),
    "FrozenLake": Task("sparse", "FrozenLake-v1", 80_000, 128, 0.01, 0.74),
    "Maze": Task("sparse", "FrozenLake8x8-v1", 40_000, 1, 0, 1,
        {"env_kwargs": {"is_slippery": False}}),
    "KeyAndDoor": _toy("sparse", "KeyAndDoor", 40_000, 8, 0, 1),
    "Taxi": Task("sparse", "Taxi-v4", 80_000, 24, -200, 7.9),
    "Echo": Task("memory", _TOYS + "Echo", 40_000, 16, 23 / 3, 23, {"recurrent": True}),
    "Lottery": _toy("rare outcomes", "Gamble", 120_000, 256, 25, 75),
    "Insurance": _toy("rare outcomes", "Gamble", 120_000, 256, -25.75, 25, usual=2, rare=-200),
    "Orchard": _toy("delayed", "Orchard", 320_000, 1, lambda _: 0, lambda _: 1),
    "Thermostat": _toy("units", "Thermostat", 24_000, 64, lambda _: 1, _thermostat,
        scale=100, offset=100_000),
    "Coasting": _toy("units", "Coasting", 40_000, 8, -16, 0),
}
HELD_BACK = {
    "BipedalWalker": Task("control", "BipedalWalker-v3", 240_000, 4, -100, 280),
    "DoublePendulum": Task("MuJoCo", "InvertedDoublePendulum-v5", 120_000, 8, 50, 9100),
    "Walker2d": Task("MuJoCo", "Walker2d-v5", 240_000, 4, 0, 3000),
    "CallCentre": Task("operations", _OPERATIONS + "queues:CallCentre", 80_000, 32,
        lambda queues: int(queues.argmin()) if queues[1] > 8 else 1, queues.shortest_queue),
    "Workshop": Task("operations", _OPERATIONS + "maintenance:Workshop", 160_000, 64,
        lambda _: 0, maintenance.service_by_hours),
    "DoorKey": Task("sparse", "minigrid:MiniGrid-DoorKey-5x5-v0", 60_000, 16, 0.05, 0.96),
    "Recall": Task("memory", "Recall-v0", 20_000, 32, 0, 1, {"recurrent": True}),
    "Raffle": _toy("rare outcomes", "Gamble", 160_000, 512, 25, 100,
        rare=800, chance=0.005, continuous=True),
    "Fishery": _toy("delayed", "Fishery", 320_000, 4, lambda _: [0.03], lambda _: [0.01]),
}
# From random play to about what ten minutes of training reach. They run only when named.
ATARI = {
    game: Task("Atari", f"ALE/{game}-v5", 128_000, 12, random, good)
    for game, random, good in (
        ("Pong", -20.7, 20), ("Breakout", 1.7, 60), ("Boxing", 0, 28), ("SpaceInvaders", 148, 470),
        ("MsPacman", 307, 1750), ("Qbert", 164, 5400), ("Seaquest", 68, 890),
    )
}
ATARI["Boxing"] = ATARI["Boxing"]._replace(steps=384_000)  # it is the slowest to start
# Other images. These too run only when named.
PIXELS = {
    "Forage": Task("pixels", "harness.pixel_tasks:Forage", 120_000, 64, 0.4, 8),
    "Approach": Task("pixels", "harness.pixel_tasks:Approach", 60_000, 64, -16, -2),
}
# For the algorithms that cost far more a step, or that learn from demonstrations.
OF_ALGORITHM = {
    "dqn": {
        "CartPole": TUNING["CartPole"],
        "Acrobot": TUNING["Acrobot"],
        "LunarLander": TUNING["LunarLander"]._replace(steps=80_000),
        "MountainCar": TUNING["MountainCar"]._replace(steps=80_000),
        "Tickets": TUNING["Tickets"]._replace(steps=40_000),
        "Lottery": TUNING["Lottery"]._replace(steps=80_000),
        "Insurance": TUNING["Insurance"]._replace(steps=80_000),
        "Thermostat": TUNING["Thermostat"],
        "Orchard": TUNING["Orchard"]._replace(steps=96_000),
    },
    "sac": {
        "Pendulum": TUNING["Pendulum"]._replace(steps=12_000),
        "Hopper": TUNING["Hopper"]._replace(steps=32_000),
        "HalfCheetah": TUNING["HalfCheetah"]._replace(steps=32_000),
        "Thermostat": _toy("units", "Thermostat", 8000, 64, lambda _: [0],
            _heater, scale=100, offset=100_000, continuous=True),
        "Puck": Task("goals", _TOYS + "Puck", 24_000, 64, -38, -14, {"her": True}),
    },
    "gail": {
        "CartPole": _imitating("cart_pole", "CartPole-v1", 64_000, 10, 22, 500),
        "Acrobot": _imitating("acrobot", "Acrobot-v1", 60_000, 10, -500, -85),
        "MountainCar": _imitating("mountain_car", "MountainCar-v0", 40_000, 10, -200, -120),
        "LunarLander": _imitating("lunar_lander", "LunarLander-v3", 80_000, 10, -180, 250),
    },
    "bc": {  # the steps are those of PPO, which trains the clone on
        "MountainCar": _imitating("mountain_car", "MountainCar-v0", 16_000, 10, -200, -120),
        "LunarLander": _imitating("lunar_lander", "LunarLander-v3", 16_000, 10, -180, 250),
        "LunarLanderContinuous":
            _imitating("lunar_lander", "LunarLanderContinuous-v3", 16_000, 10, -220, 280),
        "Thermostat": _imitating("sluggish_thermostat", _TOYS + "Thermostat", 16_000, 64,
            lambda _: [0], _heater, continuous=True),
    },
}
# fmt: on
OF_ALGORITHM["td3"] = OF_ALGORITHM["ddpg"] = OF_ALGORITHM["sac"]


def named(algo: str, names: Iterable[str]) -> dict[str, Task]:
    """The tasks that have these names or are of these families, as this algorithm runs them."""
    known = OF_ALGORITHM.get(algo, TUNING) | ATARI | PIXELS
    if unknown := set(names) - set(known) - {task.family for task in known.values()}:
        raise SystemExit(f"{algo} has no task {min(unknown)}; it has {', '.join(known)}")
    return {name: task for name, task in known.items() if {name, task.family} & set(names)}


def normalised(task: Task, score: float) -> float:
    poor, good = (_return_of(task, reference) for reference in (task.poor, task.good))
    return (score - poor) / (good - poor)


def _return_of(task: Task, reference: Reference) -> float:
    if not callable(reference):
        return reference
    keywords = tuple(task.settings.get("env_kwargs", {}).items())
    return _play(reference, task.env, keywords, task.episodes)


@functools.cache
def _play(policy: Callable[[Any], Any], env: str, keywords: Any, episodes: int) -> float:
    options = {"env": env, "env_kwargs": dict(keywords), "seed": SCORING_SEED}
    return a3c.evaluate(policy, episodes, **options).mean
