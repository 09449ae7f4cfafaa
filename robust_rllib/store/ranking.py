"""What trials are ranked by, which is their return unless trusted rewards contradict it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from robust_rllib.spec.grid import Cell
from robust_rllib.store.records import Record

#: The measures that are sums of the environment's own reward.
_READINGS = ("return", "observed_return")
FINAL = "final_true_return"
_UNLIKE_ESTIMATES = (
    "some estimates are of the final policy and others of the last fifth of training. To settle it, give every cell a "
    "trusted.budget"
)


@dataclass(frozen=True)
class Basis:
    by_checks: bool = False
    #: Why the trusted rewards cannot rank the trials whose returns they contradict, and what would settle it.
    obstacle: str = ""
    #: Whether the trials have a budget of checks, whose estimate is of the final policy and not of late training.
    has_budget: bool = False

    @property
    def is_in_doubt(self) -> bool:
        return self.by_checks or bool(self.obstacle)

    def replaces(self, asked: str) -> bool:
        """Whether the checks contradict that measure, and their estimate stands in for it."""
        return self.by_checks and asked in _READINGS

    def measure(self, asked: str = "return") -> str:
        if self.replaces(asked) or asked == "estimated_return":
            return FINAL if self.has_budget else "estimated_return"
        return asked

    def admits(self, record: Record, asked: str = "return") -> bool:
        """Whether the trial may take part in a verdict or a choice."""
        return self.measure(asked) not in _READINGS or not (self.obstacle or record.too_much_missing)

    def value_of(self, record: Record, asked: str) -> float | None:
        """None for a trial that is not admitted."""
        return record.value_of(self.measure(asked)) if self.admits(record, asked) else None


def basis_of(records: Iterable[Record], in_doubt: bool = False) -> Basis:
    """For trials that share a reward, so that a check which contradicts it in one puts them all in doubt.

    `in_doubt` says that the checks of other trials have done so.
    """
    records = list(records)
    has_budget = any(record.checks for record in records)
    if not (in_doubt or any(record.contradicted for record in records)):
        return Basis(has_budget=has_budget)
    if lacking := next((record for record in records if not _has_estimate(record)), None):
        return Basis(obstacle=_obstacle(lacking), has_budget=has_budget)
    if has_budget and not all(record.checks for record in records):
        return Basis(obstacle=_UNLIKE_ESTIMATES)
    return Basis(by_checks=True, has_budget=has_budget)


def _has_estimate(record: Record) -> bool:
    return record.estimated_return is not None or record.final_true_return is not None


def search_bases(searches: list[list[Cell]], records_of: Callable[[Cell], list[Record]], objective: str) -> list[Basis]:
    """One for each search's candidates. Where the objective is the estimate, one that lacks it just cannot win."""
    contradicted = (cell for cells in searches for cell in cells if any(each.contradicted for each in records_of(cell)))
    doubted, bases = {repr(cell.setting.evaluation_environment) for cell in contradicted}, []
    for cells in searches:
        records = [record for cell in cells for record in records_of(cell)]
        if objective == "estimated_return":
            records = list(filter(_has_estimate, records))
        basis = basis_of(records, any(repr(cell.setting.evaluation_environment) in doubted for cell in cells))
        bases.append(replace(basis, has_budget=any(cell.setting.has_budget for cell in cells)))
    return bases


def _obstacle(record: Record) -> str:
    keys = record.setting.get("trusted")
    if not (keys and record.trusted):
        return "some trials have none. To settle it, give every cell the key `trusted`"
    if record.checks and record.checks.final_open:
        return "questions about some final policies are open. To settle it, answer them with `robust-rllib review`"
    if record.checks:
        return "some final policies have too few checks. To settle it, raise trusted.budget, and skip fewer questions"
    if record.trusted_uneven or not (keys.get("rate") or keys.get("random")):
        return (
            "they are no random sample of steps. To settle it, check every step with the same chance, "
            "and set trusted.random to true"
        )
    return "some trials have too few. To settle it, check more steps, above all in the last fifth of training"
