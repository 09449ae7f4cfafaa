"""Small rounds of questions, for the tests of their store and of `review`."""

import numpy as np

from robust_rllib.rewards.checks.draws import draw
from robust_rllib.rewards.checks.levels import Level
from robust_rllib.rewards.checks.questions import DRAWN, Episode, Question, Round

READING = 73.25  # of every episode, and unlike any other number that a page or a file holds
LEVEL = Level(READING, READING, ends=True)


def episode_of(seed, steps=5, inputs=3):
    rng = np.random.default_rng(seed)
    observations, actions = rng.normal(size=(steps + 1, inputs)).astype(np.float32), rng.normal(size=(steps, 1))
    return Episode(observations, actions, np.append(np.zeros(steps - 1), READING), np.arange(steps), terminated=True)


def round_of(name, count=3, seed=0, env_steps=1000, levels=()):
    questions = tuple(Question(f"{name}-{k}", episode_of([seed, k]), None, DRAWN) for k in range(1, count + 1))
    readings = np.full(count, READING)
    drawn = draw(np.arange(count), readings, readings, count, np.random.default_rng(seed))
    return Round(name, env_steps, questions, drawn, is_final=name.startswith("final"), levels=levels)
