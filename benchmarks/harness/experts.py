"""Scripted players whose episodes the imitation tasks learn from."""

from gymnasium.envs.box2d.lunar_lander import heuristic


def acrobot(observation):
    """Pump energy in, against the swing of the first link."""
    return 0 if observation[4] > 0 else 2


def mountain_car(observation):
    return 2 if observation[1] > 0 else 0


def lunar_lander(observation, env):
    return heuristic(env, observation)


def cart_pole(observation):
    return int(observation @ [0.1, 0.5, 3, 1] > 0)


def sluggish_thermostat(observation):
    """It closes a tenth of the gap at each step, so a clone has much left to learn."""
    return [0.1 * (observation[1] - observation[0])]
