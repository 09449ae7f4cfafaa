"""Which methods can be compared, over which conditions, and their aggregates there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robust_rllib.reporting.intervals import Aggregate, Bootstrap, Estimate, mean_difference, wins_or_ties
from robust_rllib.reporting.results import INFORMED_CORRECTORS, Outcome, Results, grouped, return_name, task_of
from robust_rllib.reporting.text import listed
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.seeding import stream

MAX_COMPARISONS = 4
_GENERAL_CORRECTORS = tuple(name for name, row in CORRECTORS.items() if row.general)

#: One condition's outcomes, by method.
Row = dict[str, Outcome]


@dataclass(frozen=True)
class Comparison:
    """Methods, and the conditions in which every one of them can be ranked."""

    methods: list[str]
    rows: list[Row]
    left_out: int  # conditions in which all are planned, but some have no result that can be ranked
    reference: str  # the baseline, or else the first method

    @cached_property
    def tasks(self) -> dict[str, list[Row]]:
        return grouped(self.rows, lambda row: " and ".join(sorted({task_of(each.setting) for each in row.values()})))

    @cached_property
    def anchors(self) -> dict[str, tuple[float, float]]:
        """The returns that score 0 and 1 on each task. A single task keeps its own units, and has none."""
        returns = {
            task: [value for row in rows for outcome in row.values() for value in outcome.returns]
            for task, rows in self.tasks.items()
        }
        return {task: (min(values), max(values)) for task, values in returns.items()} if len(returns) > 1 else {}

    @property
    def unit(self) -> str:
        return "normalised " * bool(self.anchors) + return_name(each for row in self.rows for each in row.values())

    def _scores(self, task: str, outcome: Outcome) -> dict[int, float]:
        low, high = self.anchors.get(task, (0, 1))
        returns = zip(outcome.records, outcome.returns, strict=True)
        return {record.seed: (value - low) / (high - low or 1) for record, value in returns}

    @cached_property
    def bootstraps(self) -> dict[str, Bootstrap]:
        return {
            method: Bootstrap(
                [[self._scores(task, row[method]) for row in rows] for task, rows in self.tasks.items()],
                stream(0, "bootstrap", index),
                normalised=bool(self.anchors),
            )
            for index, method in enumerate(self.methods)
        }

    @cached_property
    def interquartile_means(self) -> dict[str, Aggregate]:
        return {method: bootstrap.interquartile_mean() for method, bootstrap in self.bootstraps.items()}

    @cached_property
    def improvements(self) -> dict[str, Estimate]:
        """Each other method's probability of improvement on the reference."""
        reference = self.bootstraps[self.reference]
        return {
            method: bootstrap.improvement_on(reference).estimate()
            for method, bootstrap in self.bootstraps.items()
            if method != self.reference
        }

    def standing(self, method: str) -> float:
        """What the methods are ranked by: the mean in one condition, the interquartile mean across several."""
        return self.rows[0][method].mean if len(self.rows) == 1 else self.interquartile_means[method].value

    def lead(self, method: str, other: str) -> Estimate:
        if len(self.rows) == 1:
            return mean_difference(self.rows[0][method].returns, self.rows[0][other].returns)
        return (self.interquartile_means[method] - self.interquartile_means[other]).estimate()

    def win_counts(self, methods: list[str]) -> dict[str, int]:
        """In how many conditions each of these methods wins or ties, among these methods."""
        wins = np.sum([wins_or_ties([row[method].mean for method in methods]) for row in self.rows], 0)
        return dict(zip(methods, wins.tolist(), strict=True))

    def contests(self) -> list[list[str]]:
        """All the methods; and, as in the paper, the baselines with each kind of corrector on its own."""
        correctors = {method: outcome.corrector for method, outcome in self.rows[0].items()}
        parts = [
            [method for method in self.methods if correctors[method] not in kind]
            for kind in (INFORMED_CORRECTORS, _GENERAL_CORRECTORS)
        ]
        has_both_kinds = all(1 < len(part) < len(self.methods) for part in parts)
        return [self.methods, *parts] if has_both_kinds else [self.methods]

    @property
    def name(self) -> str:
        return listed(self.methods) if len(self.methods) <= 8 else f"{len(self.methods)} methods"


def concerned(results: Results, comparison: Comparison) -> list[Outcome]:
    """Its outcomes, and those that it would have held if they could be ranked."""
    methods = set(comparison.methods)
    rows = (row for row in results.conditions.values() if methods <= {each.method for each in row})
    return [each for row in rows for each in row if each.method in methods or not each.rankable]


def comparisons_of(results: Results) -> list[Comparison]:
    """One for each set of methods that some condition plans, the largest first. A search has none."""
    if results.compare is None:
        return []
    with_results = {outcome.method for outcome in results.outcomes if outcome.rankable}
    rows = [
        {outcome.method: outcome for outcome in outcomes if outcome.method in with_results}
        for outcomes in results.conditions.values()
    ]
    found = []
    for methods in dict.fromkeys(tuple(method for method in results.methods if method in row) for row in rows):
        planned = [{method: row[method] for method in methods} for row in rows if row.keys() >= set(methods)]
        finished = [row for row in planned if all(outcome.rankable for outcome in row.values())]
        if len(methods) > 1 and finished:
            reference = results.baseline if results.baseline in methods else methods[0]
            found.append(Comparison(list(methods), finished, len(planned) - len(finished), reference))
    return sorted(found, key=lambda each: -len(each.methods) * len(each.rows))[:MAX_COMPARISONS]
