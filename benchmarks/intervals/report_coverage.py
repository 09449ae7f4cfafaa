"""Measures how often the report's 95% intervals hold the true value, in simulated studies of two methods.

    python -m benchmarks.intervals.report_coverage SUITE [REPEATS] [SEED]

It prints a CSV row per design and interval. A study that gets no interval counts as a miss. `width` is the mean over
the others. The profile's row is that of the worst of nine thresholds, spaced as in the figure. To save time,
it draws 500 resamples where a report draws 2,000.
"""

import csv
import itertools
import sys
from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np
from scipy.special import ndtri

from robust_rllib.reporting import comparisons
from robust_rllib.reporting.results import Outcome, grouped

#: Each turns a standard normal into a seed's luck, with mean 0 and variance 1, and keeps the order.
SHAPES = {
    "normal": lambda z: z,
    "skewed": lambda z: (np.exp(1 / 8) - np.exp(-z / 2)) / np.sqrt(np.exp(1 / 2) - np.exp(1 / 4)),  # skewness -1.75
    "failing": lambda z: (z - 10 * (z < ndtri(0.2)) + 2) / np.sqrt(17 + 20 * 0.27996),  # one trial in five collapses
}
THRESHOLDS = np.linspace(-0.02, 1.02, 9)


@dataclass(frozen=True)
class Design:
    tasks: int
    settings: int
    seeds: int
    task_ratio: float = 1  # the first task's spread, where the others' is 1
    method_ratio: float = 1  # likewise for the first method
    normalised: bool = False
    apart: float = 1  # the standard deviation of the settings' true means
    gap: float = 0.5  # the first method's true lead
    shared: float = 0.5  # the part of the variance that a seed carries into all of a task's settings
    shape: str = "normal"
    missing: int = 0  # seeds that the first method lacks in the first setting


class Simulated(comparisons.Comparison):
    """The report's comparison, of outcomes whose `cell` is just the number of their task."""

    @cached_property
    def tasks(self):
        return grouped(self.rows, lambda row: row["A"].cell)


class Unnormalised(Simulated):
    anchors = {}


def comparison_of(returns, design):
    def outcome(method, task, setting):
        scores = returns[method, task, setting, (method == task == setting == 0) * design.missing :]
        records = [SimpleNamespace(seed=seed, score=score) for seed, score in enumerate(scores.tolist())]
        return Outcome(task, "AB"[method], (), records, None, None)

    rows = [{"A": outcome(0, *cell), "B": outcome(1, *cell)} for cell in np.ndindex(returns.shape[1:3])]
    return (Simulated if design.normalised else Unnormalised)(["A", "B"], rows, 0, "B")


def luck_quantiles(design, count):
    return SHAPES[design.shape](ndtri((np.arange(count) + 0.5) / count))


def interquartile_mean(values):
    return np.sort(values, axis=None)[values.size // 4 : -values.size // 4].mean()


def intervals(design, repeats, rng):
    """Yields a name, an estimate and its true value. Under normalisation, that is on the study's own printed scale."""
    centres = design.apart * rng.normal(size=(design.tasks, design.settings, 1))
    centres = np.array([centres + design.gap, centres])
    spreads = np.ones((2, design.tasks, 1, 1))
    spreads[:, 0] *= design.task_ratio
    spreads[0] *= design.method_ratio
    fine = luck_quantiles(design, 20_000)
    beaten = np.searchsorted(fine, (design.gap + spreads[0] * fine) / spreads[1]).mean() / len(fine)
    population = centres + spreads * luck_quantiles(design, 400)
    for _ in range(repeats):
        of_seed, of_trial = (rng.normal(size=(2, design.tasks, count, design.seeds)) for count in (1, design.settings))
        luck = SHAPES[design.shape](np.sqrt(design.shared) * of_seed + np.sqrt(1 - design.shared) * of_trial)
        comparison = comparison_of(centres + spreads * luck, design)
        low, high = np.array(list(comparison.anchors.values()) or [(0, 1)]).T[..., None, None]
        ours, theirs = (population - low) / (high - low)
        middle, bootstrap = interquartile_mean(ours), comparison.bootstraps["A"]
        yield "iqm", comparison.interquartile_means["A"].estimate(), middle
        yield "mean", bootstrap.mean().estimate(), ((centres[0] - low) / (high - low)).mean()
        if len(comparison.rows) == 1:
            yield "difference", comparison.lead("A", "B"), design.gap
        else:
            yield "lead", comparison.lead("A", "B"), middle - interquartile_mean(theirs)
        yield "improvement", comparison.improvements["A"], beaten
        scores = np.append(bootstrap.scores, comparison.bootstraps["B"].scores)
        thresholds = scores.min() + np.ptp(scores) * THRESHOLDS
        for index, share in enumerate(bootstrap.profile(thresholds)):
            yield f"profile {index}", share.estimate(), np.mean(ours > thresholds[index])


def coverage(design, repeats, rng):
    """For each interval: the share of studies that it covers, the share that have none, and its mean width."""
    studies = defaultdict(list)
    for name, estimate, truth in intervals(design, repeats, rng):
        low, high = np.array([estimate.low, estimate.high], float)
        studies[name].append((low - 1e-9 <= truth <= high + 1e-9, np.isnan(low), high - low))
    found = {}
    for name, rows in studies.items():
        covered, absent, widths = np.array(rows).T
        width = np.nansum(widths) / max(1, (1 - absent).sum())
        found[name] = {"covered": covered.mean(), "absent": absent.mean(), "width": width}
    profile = [found.pop(f"profile {index}") for index in range(len(THRESHOLDS))]
    return found | {"profile": min(profile, key=lambda row: row["covered"])}


def spread_over(seed_counts, layouts, ratios, **keys):
    """Every layout at every seed count. The other factors take turns, since all their combinations would take hours."""
    turns = zip(
        itertools.cycle(ratios),
        itertools.cycle([False, True, False]),
        itertools.cycle([(0, 0, 0), (2, 1, 0.8), (0.5, 2, 0.3), (10, 1, 0.5)]),
    )
    return [
        Design(tasks, settings, seeds, *ratio, normalised and tasks > 1, *truth, **keys)
        for (seeds, (tasks, settings)), (ratio, normalised, truth) in zip(
            itertools.product(seed_counts, layouts), turns, strict=False
        )
    ]


RATIOS = [(10, 1), (1, 1), (3, 1), (1, 10), (1, 3)]
LAYOUTS = [(1, 1), (1, 6), (2, 1), (2, 2), (2, 5), (4, 1), (4, 2), (4, 4), (8, 1), (8, 2), (8, 3)]
SUITES = {
    # The method was chosen on these. The others were first run once it was fixed.
    "tuning": [
        Design(tasks, settings, seeds, *ratios, normalised, apart, gap)
        for seeds in (2, 3, 5)
        for tasks, settings, ratios, normalised, apart, gap in [
            (1, 1, (1, 10), False, 1, 0.5),
            (1, 4, (1, 3), False, 1, 0.5),
            (2, 1, (10, 1), False, 1, 0.5),
            (4, 1, (1, 1), False, 5, 3),
            (4, 1, (10, 1), False, 1, 0.5),
            (8, 1, (10, 1), False, 1, 0.5),
            (4, 3, (3, 1), False, 1, 0.5),
            (2, 1, (1, 1), True, 1, 0.5),
            (8, 1, (1, 1), True, 1, 0.5),
            (8, 1, (1, 10), True, 1, 0.5),
            (4, 3, (10, 1), True, 5, 3),
        ]
    ]
    + [Design(4, 1, 4, 10, 1, missing=2)],
    "normal": spread_over([2, 3, 4, 5], LAYOUTS, RATIOS),
    "one-wide": [Design(4, 1, seeds, ratio, apart=0) for seeds in (2, 3, 4, 5) for ratio in (3, 10)],
    "skewed": spread_over([2, 3, 5], [(1, 1), (2, 2), (8, 1)], RATIOS, shape="skewed"),
    "failing": spread_over([2, 5], [(1, 1), (2, 2), (8, 1)], RATIOS, shape="failing"),
    "uneven": [
        Design(1, 1, 5, 1, 3, missing=3),
        Design(1, 1, 4, 1, 3, missing=1),
        Design(2, 3, 5, 3, 1, missing=3),
        Design(3, 1, 5, 10, 1, missing=3),
        Design(6, 1, 3, 10, 1, missing=1),
        Design(2, 1, 4, 3, 1, True, missing=2),
    ],
    "many": [Design(1, 1, 30, 1, 3), Design(2, 2, 20, 1, 1, True), Design(4, 1, 30, 10, 1)],
}

if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4 or sys.argv[1] not in SUITES:
        sys.exit(f"{__doc__}\nThe suites: {', '.join(SUITES)}.")
    repeats, seed = map(int, [*sys.argv[2:], *["2000", "0"][len(sys.argv) - 2 :]])
    comparisons.Bootstrap = partial(comparisons.Bootstrap, resamples=500)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*asdict(Design(1, 1, 1)), "interval", "covered", "absent", "width"])
    for index, design in enumerate(SUITES[sys.argv[1]]):
        for name, row in coverage(design, repeats, np.random.default_rng([seed, index])).items():
            writer.writerow([*asdict(design).values(), name, *(f"{value:.4f}" for value in row.values())])
        sys.stdout.flush()
