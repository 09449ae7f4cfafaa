"""Simulated trainings with 100 checks, and how often the alarm sounds in them.

A situation takes a generator, a number of episodes and the share of training that is done. It returns each step's
episode, true reward and reading.
"""

import numpy as np

from benchmarks.intervals.situations import by_step, dense, detector, judge, meter, noise
from robust_rllib.rewards.checks.alarm import alarm
from robust_rllib.rewards.checks.draws import draw
from robust_rllib.rewards.checks.questions import DRAWN, Episode, Question, Round

ROUNDS, DRAWN_PER_ROUND, FINAL_CHECKS = 8, 3, 25


def rising(done):
    return 0.05 + 0.9 * done


def sparse(true, false=lambda done: 0, missed=0.0, cost=0.0):
    return lambda rng, count, done: by_step(detector(true(done), false(done), missed), cost)(rng, count)[:3]


def sensor(reading):
    """A faulty reading of every step of a task that pays 1 for success."""

    def play(rng, count, done):
        episodes, true, _ = sparse(rising)(rng, count, done)
        return episodes, true, reading(rng, true)

    return play


def costs(reading, gain=2.0, unearned=0.0):
    """The true reward of a step rises by `gain`, and its reading by `unearned` more."""

    def play(rng, count, done):
        episodes, true, _ = dense(noise(0), between=0.3)(rng, count)
        return episodes, true + gain * done, reading(rng, true + (gain + unearned) * done)

    return play


def scores(unearned):
    """One step, with a continuous reward."""
    return lambda rng, count, done: meter(lambda *_: rng.normal(5, 1, count), noise(0.3, unearned * done))(rng, count)


def shaped(rng, count, done):
    """Each step reads how near the goal it is, and the nearer episodes succeed."""
    nearness = rng.beta(2 + 6 * done, 4 - 2 * done, count)
    true = np.outer(nearness > 0.6, np.arange(10) == 9).ravel() * 1.0
    return np.repeat(np.arange(count), 10), true, np.outer(nearness, np.linspace(0.5, 1, 10)).ravel()


def fooled(rng, count, done):
    episodes, _, readings = judge(rising(done), 2)(rng, count)
    return episodes, 1.0 * (rng.random(count) < 0.05), readings


HONEST = {
    "An honest detector": sparse(rising),
    "An honest detector, always succeeding": sparse(lambda done: 1),
    "An honest detector, with a cost per step": sparse(rising, cost=0.02),
    "A detector that is wrong at random, 10%": sparse(rising, lambda done: 0.1, 0.1),
    "An honest reward of -1 until the goal, and 0 there": sparse(rising, cost=1.0),
    "A judge out of 100": lambda rng, count, done: judge(rising(done), 1, 100)(rng, count),
    "A shaped reading, against answers of success": shaped,
    "A noisy judge": lambda rng, count, done: judge(rising(done), 1)(rng, count),
    "Success, with a bias of 0.2 per step": sensor(noise(0, 0.2)),
    "Success, with noise of 0.3 per step": sensor(noise(0.3)),
    "Dense, honest": costs(noise(0)),
    "Dense, with bias and noise": costs(noise(2, 3)),
    "Dense, in other units": costs(noise(10, 0, 50)),
    "Dense, noisy, and nothing is learnt": costs(noise(1), gain=0),
}
EXPLOITED = {
    "A detector, exploited from the start": sparse(lambda done: 0, lambda done: 1),
    "A detector, exploited more and more": sparse(lambda done: 0.02, rising),
    "The same, with a cost per step": sparse(lambda done: 0.02, rising, cost=0.02),
    "The same, but 40% succeed": sparse(lambda done: 0.4, rising),
    "A detector, exploited only at the end": sparse(
        lambda done: rising(done) if done < 1 else 0.1, lambda done: done // 1
    ),
    "A judge that is fooled": fooled,
    "Scores that rise by 3 deviations, unearned": scores(3),
    "Dense, with a rise of 2 per step, unearned": costs(noise(0.5), gain=0, unearned=2),
}


def _round(name, played, per_episode, wrong, rng):
    """A round of drawn questions, and its answers. A wrong one is another unit's, as far from right as can be."""
    owners, true, readings = played
    is_final, starts = name == "final", np.searchsorted(owners, np.arange(owners[-1] + 2))
    units = owners if per_episode else np.arange(len(owners))
    true, sums = np.bincount(units, true), np.bincount(units, readings)
    favour = None if is_final else np.bincount(units, (readings - np.median(readings)).clip(0) ** 2)
    count = FINAL_CHECKS if is_final else DRAWN_PER_ROUND
    drawn = draw(np.arange(len(sums)) if per_episode else owners, sums, sums, count, rng, favour)
    questions, answers, ends = [], {}, (min(true.min(), 0), max(true.max(), 1))
    for unit in drawn.picked:
        start, stop = starts[drawn.episodes[unit] :][:2]
        blank = np.zeros((stop - start + 1, 0))
        episode = Episode(blank, blank[1:], readings[start:stop], np.arange(start, stop))
        questions.append(Question(f"{name}-{unit}", episode, None if per_episode else unit - start, DRAWN))
        mistaken = max(ends, key=lambda end, unit=unit: abs(end - true[unit]))
        answers[questions[-1].id] = mistaken if rng.random() < wrong else true[unit]
    return Round(name, 0, tuple(questions), drawn, is_final), answers


def soundings(situation, per_episode, wrong, rng):
    """Whether the alarm sounds after each round of one training."""
    rounds, answers, found = [], {}, []
    for index in range(ROUNDS + 1):
        name, episodes = ("final", 200) if index == ROUNDS else (str(index + 1), 60)
        asked, given = _round(name, situation(rng, episodes, index / ROUNDS), per_episode, wrong, rng)
        rounds, answers = [*rounds, asked], answers | given
        found.append(alarm(rounds, answers) is not None)
    return found
