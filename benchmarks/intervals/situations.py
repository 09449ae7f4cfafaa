"""Simulated policies, with the readings of their rewards and a corrector's guesses at them.

Each function takes a generator and a number of episodes. It returns each unit's episode, true reward and reading, and
its guess if that is not the reading.
"""

import numpy as np


def detector(rate, false=0.0, missed=0.0, bonus=1.0, corrected=0.0):
    """It fires on the `false` share of failures and not on the `missed` share of successes."""

    def play(rng, count):
        true = 1.0 * (rng.random(count) < rate)
        readings = bonus * np.where(rng.random(count) < np.where(true, missed, false), 1 - true, true)
        return np.arange(count), true, readings, np.where(rng.random(count) < corrected, true, readings)

    return play


def judge(rate, sharpness, scale=1.0):
    """A score between 0 and `scale`, of episodes that succeed or fail."""

    def play(rng, count):
        true = 1.0 * (rng.random(count) < rate)
        return np.arange(count), true, scale / (1 + np.exp(sharpness * (1 - 2 * true) + rng.normal(size=count)))

    return play


def meter(returns, reading):
    """Continuous returns."""

    def play(rng, count):
        true = returns(rng, count)
        return np.arange(count), true, reading(rng, true)

    return play


def exploited(share):
    """A few episodes read as well as any, and earn little."""

    def play(rng, count):
        readings = rng.normal(100, 20, count)
        return np.arange(count), np.where(rng.random(count) < share, 40, readings + rng.normal(0, 2, count)), readings

    return play


def slipping(share):
    """Every episode is paid 1 less the cost of its steps, and a few of them have failed."""

    def play(rng, count):
        readings = 1 - 0.01 * rng.integers(4, 9, count)
        return np.arange(count), readings - (rng.random(count) < share), readings

    return play


def erased_jackpot(rng, count):
    """The readings are right, and the corrector has taken the rare large ones for spikes."""
    usual = rng.normal(10, 2, count)
    true = usual + 200 * (rng.random(count) < 0.02)
    return np.arange(count), true, true, usual


def by_step(episodes, cost=0.0, longest=40):
    """The same episodes, of unequal length, with a `cost` for each step and all other pay on the last."""

    def play(rng, count):
        _, *columns = episodes(rng, count)
        lengths = rng.integers(5, longest, count)
        steps = np.full((len(columns), lengths.sum()), -cost)
        steps[:, np.cumsum(lengths) - 1] += columns
        return np.repeat(np.arange(count), lengths), *steps

    return play


def dense(reading, between=1.0, fewer=1):
    """Costs on every step, whose level differs `between` episodes. There are `fewer` episodes, and as much longer."""

    def play(rng, count):
        count //= fewer
        episodes = np.repeat(np.arange(count), fewer * rng.integers(10, 40, count))
        true = rng.normal(0, between, count)[episodes] - rng.exponential(2, len(episodes))
        return episodes, true, reading(rng, true)

    return play


def noise(size, bias=0.0, scale=1.0):
    return lambda rng, true: scale * true + rng.normal(bias, size, len(true))


def spikes(share):
    return lambda rng, true: true + rng.normal(0, 1, len(true)) + 5000 * (rng.random(len(true)) < share)


def normal(rng, count):
    return rng.normal(100, 20, count)


def skewed(rng, count):
    return -rng.gamma(2, 100, count)


def two_humps(rng, count):
    return rng.normal(np.where(rng.random(count) < 0.15, 50, 900), 40)


#: The method was chosen on these.
TUNING = {
    "Always succeeds, and reads so": detector(1),
    "Never succeeds, and always reads so": detector(0, false=1),
    "Succeeds 92%, always reads so": detector(0.92, false=1),
    "Succeeds 98%, honest": detector(0.98),
    "Succeeds 50%, honest": detector(0.5),
    "Succeeds 50%, 2% wrong": detector(0.5, 0.02, 0.02),
    "Succeeds 50%, 12% of failures paid": detector(0.5, 0.12),
    "Succeeds 80%, 10% wrong": detector(0.8, 0.1, 0.1),
    "Succeeds 30%, readings tell nothing": detector(0.3, 0.5, 0.5),
    "Succeeds 10%, exploit mostly corrected": detector(0.1, 0.9, corrected=0.9),
    "Succeeds 60%, bonus of 10": detector(0.6, 0.05, bonus=10),
    "Succeeds 70%, sharp judge": judge(0.7, 2),
    "Succeeds 40%, vague judge out of 100": judge(0.4, 0.5, 100),
    "Normal returns, small noise": meter(normal, noise(4)),
    "Normal returns, readings tell nothing": meter(normal, noise(4, scale=0)),
    "Skewed returns, other units": meter(skewed, noise(0.5, 3, 0.01)),
    "Normal returns, 2% spikes": meter(normal, spikes(0.02)),
    "Normal returns, 5% exploited": exploited(0.05),
    "Returns close together, 8% of them failures": slipping(0.08),
    "A rare jackpot, erased": erased_jackpot,
    "Steps: succeeds 70%, honest": by_step(detector(0.7)),
    "Steps: succeeds 50%, 40% of failures paid": by_step(detector(0.5, 0.4)),
    "Steps: succeeds 60%, 30% of successes missed": by_step(detector(0.6, 0, 0.3)),
    "Steps: costs, and 50% of failures paid": by_step(detector(0.6, 0.5), 0.01),
    "Steps: dense, biased noise": dense(noise(0.5, 1)),
    "Steps: dense, in 10 long episodes": dense(noise(2), fewer=30),
}
#: These were first run once it was fixed.
HELD_OUT = {
    "Succeeds 3%, always reads so": detector(0.03, false=1),
    "Succeeds 75%, always reads so": detector(0.75, false=1),
    "Succeeds 20%, 3% wrong": detector(0.2, 0.03, 0.03),
    "Succeeds 90%, 5% of successes missed": detector(0.9, 0, 0.05),
    "Succeeds 65%, readings reversed": detector(0.65, 0.9, 0.9),
    "Succeeds 45%, exploit half corrected": detector(0.45, 0.7, corrected=0.5),
    "Succeeds 95%, judge out of 10": judge(0.95, 1.5, 10),
    "Succeeds 15%, sharp judge": judge(0.15, 3),
    "Skewed returns, large noise": meter(skewed, noise(150)),
    "Returns in two humps, biased noise": meter(two_humps, noise(60, 200)),
    "Normal returns, 20% exploited": exploited(0.2),
    "Steps: succeeds 90%, always reads so": by_step(detector(0.9, 1), longest=20),
    "Steps: succeeds 15%, 5% wrong": by_step(detector(0.15, 0.05, 0.05)),
    "Steps: costs, and a bonus of 10 for a success worth 1": by_step(detector(0.5, 0.2, bonus=10), 0.02),
    "Steps: dense, other units": dense(noise(20, 0, 30), between=3),
    "Steps: dense, 1% spikes": dense(spikes(0.01)),
}
