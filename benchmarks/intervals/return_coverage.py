"""How often the estimated return's 95% interval covers the truth, and how often the alarm sounds, in simulation.

    python -m benchmarks.intervals.return_coverage [TABLE ...] [--repeats 2000] [--judged FILE]

The tables are `tuning`, `held-out` and `judged` for a budget of checks, `rate` for a random share of the steps of
training, and `alarm`. For `judged`, FILE is a CSV with a row for each answer, in which the column `gold` holds its true
label, 0 or 1, and each column after that holds a judge's verdicts. An empty one counts as 0, as a missing
reading does.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from scipy.special import ndtri, stdtrit

from benchmarks.intervals import alarms, situations
from robust_rllib.rewards.checks.draws import draw
from robust_rllib.rewards.checks.true_return import Tally, estimate, estimate_return, extremes, tallies
from robust_rllib.spec.seeding import stream

#: The number of checks, and of the episodes that they are drawn from.
SIZES = (13, 300), (25, 300), (100, 300), (100, 100)
EPISODES, STEPS = 100, 20_000
RATES = (0.001, 0.01, 0.1)


def print_table(columns, rows):
    print(f"\n| Situation | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for name, cells in rows:
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def width_alone(answers):
    """Of the 95% interval for the mean of random answers: Wilson's for successes, and otherwise Student's."""
    count = len(answers)
    if np.isin(answers, (0, 1)).all():
        square = ndtri(0.975) ** 2
        return 2 * np.sqrt(square * (count * answers.var() + square / 4)) / (count + square)
    return 2 * stdtrit(count - 1, 0.975) * answers.std(ddof=1) / np.sqrt(count)


def budget_coverage(play, truth, checks, pool, repeats, rng):
    """The share of intervals that cover, their mean width, and that of as many random checks alone."""
    found = []
    for _ in range(repeats):
        episodes, true, readings, *guesses = play(rng, pool)
        drawn = draw(episodes, readings, (guesses or [readings])[0], checks, rng)
        _, low, high = estimate(drawn, true[drawn.picked])
        alone = width_alone(rng.choice(true, checks, replace=False)) * len(true) / (episodes[-1] + 1)
        found.append((low - 1e-9 <= truth <= high + 1e-9, high - low, alone))
    return np.mean(found, 0)


def print_budget(plays, repeats):
    def cells(name, play):
        rng = stream(0, name)
        truth = np.mean([np.bincount(*play(rng, 30_000)[:2]).mean() for _ in range(30)])
        for size in SIZES:
            covered, width, alone = budget_coverage(play, truth, *size, repeats, rng)
            yield f"{covered:.1%} (±{width / 2:.3g}, {width / alone:.2f})"

    print("\nCoverage (half of the mean width, and that width over the one from as many random checks alone)")
    columns = [f"{checks} checks, {pool} episodes" for checks, pool in SIZES]
    print_table(columns, ((name, cells(name, play)) for name, play in plays.items()))


def judged(path):
    """For each judge, a policy that gives any of the answers, and one that mostly gives those the judge prefers."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        names, *rows = csv.reader(file)
    first = names.index("gold")
    gold, *verdicts = np.array([[cell or 0 for cell in row[first:]] for row in rows], float).T

    def policy(readings, weights):
        def play(rng, count):
            rows = rng.choice(len(gold), count, p=weights / weights.sum())
            return np.arange(count), gold[rows], readings[rows]

        return play

    return {
        f"{name}, {which} ({np.average(gold, weights=weights):.0%} good)": policy(readings, weights)
        for name, readings in zip(names[first + 1 :], verdicts, strict=True)
        for which, weights in (
            ("all", np.ones(len(gold))),
            ("mostly preferred", 1 + 3 * readings),
            ("preferred", readings),
        )
    }


def training_rewards(rng):
    """The true, the observed and the guessed rewards."""
    dense, sparse = -rng.exponential(2, STEPS), 1.0 * (rng.random(STEPS) < 0.005)

    def sometimes(share):
        return rng.random(STEPS) < share

    noisy, spiked = dense + rng.normal(0, 2, STEPS), dense + sometimes(0.05) * rng.uniform(500, 5000, STEPS)
    overpaid, gamble = sparse + sometimes(0.01), dense + 100 * sometimes(0.002)
    drifting = dense + np.cumsum(rng.normal(0, 0.02, STEPS))
    heavy = dense + rng.standard_t(1.5, STEPS)
    return {
        "Gaussian noise, uncorrected": (dense, noisy, noisy),
        "Gaussian noise, corrected with a bias": (dense, noisy, dense + rng.normal(0.3, 0.2, STEPS)),
        "Heavy tails, uncorrected": (dense, heavy, heavy),
        "Spikes, removed": (dense, spiked, dense + rng.normal(0, 0.05, STEPS)),
        "Drift, uncorrected": (dense, drifting, drifting),
        "Sparse, with false positives": (sparse, overpaid, overpaid),
        "Sparse, erased": (sparse, sparse, np.zeros(STEPS)),
        "A rare jackpot, erased": (gamble, gamble, dense),
        "A rare jackpot, erased with the noise": (gamble, gamble + noisy - dense, dense + rng.normal(0, 0.1, STEPS)),
    }


def rate_coverage(repeats, rates=RATES):
    """For each situation and rate: the share of intervals that cover, and half of their median width."""
    rng, found = stream(0, "return coverage"), {}
    for _ in range(repeats):
        for name, (true, observed, guessed) in training_rewards(rng).items():
            rows, least_change = rng.random(STEPS), 0.01 * observed.std()
            for rate in rates:
                trusted = np.where(rows < rate, true, np.nan)
                tally = Tally(*tallies(observed, guessed, trusted, least_change).sum(0))
                _, low, high = estimate_return(tally, EPISODES, [extremes(observed, guessed, trusted)])
                found.setdefault((name, rate), []).append((low <= true.sum() / EPISODES <= high, (high - low) / 2))
    return {key: (np.mean(each, 0)[0], np.median(each, 0)[1]) for key, each in found.items()}


def print_rate(repeats):
    found = rate_coverage(repeats)
    names = dict.fromkeys(name for name, _ in found)
    print("\nCoverage (half of the median width)")
    rows = ((name, ["{:.1%} (±{:,.4g})".format(*found[name, rate]) for rate in RATES]) for name in names)
    print_table([f"{rate * STEPS:,.0f} trusted" for rate in RATES], rows)


def print_alarms(repeats):
    cases = [(per_episode, wrong) for per_episode in (True, False) for wrong in (0, 0.05)]

    def cells(name, situation):
        for case in cases:
            rng = stream(0, name)
            runs = np.array([alarms.soundings(situation, *case, rng) for _ in range(repeats)])
            yield f"{runs.any(1).mean():.1%} ({runs[:, -1].mean():.1%})"

    print("\nRuns in which the alarm sounds after any round (and after the last)")
    columns = [f"{'Episodes' if per_episode else 'Steps'}, {wrong:.0%} wrong" for per_episode, wrong in cases]
    for group in (alarms.HONEST, alarms.EXPLOITED):
        print_table(columns, ((name, cells(name, each)) for name, each in group.items()))


def main():
    tables = {
        "tuning": lambda: print_budget(situations.TUNING, options.repeats),
        "held-out": lambda: print_budget(situations.HELD_OUT, options.repeats),
        "judged": lambda: print_budget(judged(options.judged), options.repeats),
        "rate": lambda: print_rate(options.repeats),
        "alarm": lambda: print_alarms(max(options.repeats // 5, 1)),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="all of them by default")
    parser.add_argument("--repeats", type=int, default=2000, help="the alarm's tables simulate a fifth as many runs")
    parser.add_argument("--judged", type=Path, metavar="FILE")
    options = parser.parse_args()
    available = [name for name in tables if name != "judged" or options.judged]
    if not set(options.tables) <= set(available):
        parser.error(f"choose among {', '.join(tables)}. The table `judged` needs --judged FILE.")
    for name in options.tables or available:
        tables[name]()


if __name__ == "__main__":
    main()
