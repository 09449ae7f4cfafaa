"""How often the estimated return's 95% interval covers the true return, in simulation.

    python -m benchmarks.intervals.return_coverage [--repeats 2000]

Each repeat draws new rewards for 100 episodes of 200 steps, a guess at them, and a trusted sample.
"""

import argparse

import numpy as np

from robust_rllib.rewards.checks.true_return import Tally, estimate_return, extremes, tallies
from robust_rllib.spec.seeding import stream

EPISODES, STEPS = 100, 20_000
RATES = (0.001, 0.01, 0.1)


def situations(rng):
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


def coverage(repeats, rates=RATES):
    """For each situation and rate: the share of intervals that cover, and their median half-width."""
    rng, found = stream(0, "return coverage"), {}
    for _ in range(repeats):
        for name, (true, observed, guessed) in situations(rng).items():
            for rate in rates:
                trusted = np.where(rng.random(STEPS) < rate, true, np.nan)
                tally = Tally(*tallies(observed, guessed, trusted, 0.01 * observed.std()).sum(0))
                interval = estimate_return(tally, EPISODES, [extremes(observed, guessed, trusted)])
                covers = interval.low <= true.sum() / EPISODES <= interval.high
                found.setdefault((name, rate), []).append((covers, interval.high - interval.value))
    return {key: (np.mean(each, 0)[0], np.median(each, 0)[1]) for key, each in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=2000)
    found = coverage(parser.parse_args().repeats)
    print(f"| Situation | {' | '.join(f'{rate * STEPS:,.0f} trusted' for rate in RATES)} |\n|---{'|---' * len(RATES)}|")
    for name in dict.fromkeys(name for name, _ in found):
        print(f"| {name} | {' | '.join('{:.1%} (±{:.3g})'.format(*found[name, rate]) for rate in RATES)} |")


if __name__ == "__main__":
    main()
