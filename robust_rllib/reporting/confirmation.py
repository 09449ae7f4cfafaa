"""A search's confirmation: its winners and its fixed baselines, as an ordinary experiment on fresh seeds."""

from dataclasses import replace

from robust_rllib.reporting.caveats import provisos
from robust_rllib.reporting.results import Results, measure_words
from robust_rllib.reporting.text import some
from robust_rllib.reporting.winners import Winner, winners_of
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.grid import Cell, Tuning
from robust_rllib.spec.trial import describe
from robust_rllib.spec.tuning import has_baseline
from robust_rllib.store.plan import Plan


def _name(cell: Cell) -> str:
    return describe(cell.labels) or "the one cell"


def _tuning(results: Results, winner: Winner) -> Tuning:
    search, best = results.document.search, winner.ranking[0]
    assert search
    rivals = results.conditions[best.condition]
    doubts = [f"the search for {_name(winner.cell)} is not finished"] * (not winner.settled)
    if amiss := provisos(rivals):
        doubts = [f"{_name(winner.cell)} was tuned in a search where {amiss}"]
    values = {key: best.cell.labels[key] for key in best.cell.searched}
    return Tuning(values, len(rivals), measure_words(best.basis.measure(search.objective)), tuple(doubts))


def confirmation_of(plan: Plan) -> Experiment:
    """It has the search's own name, axes and labels. A tuned cell that has no winner yet is not in it."""
    results, experiment = Results(plan), plan.experiment
    cells = {id(cell): replace(cell, tuning=Tuning()) for cell in plan.baselines}
    for winner in winners_of(results):
        cells[id(winner.cell)] = Cell(winner.cell.labels, winner.ranking[0].cell.assignments, _tuning(results, winner))
    chosen = [cells[id(cell)] for cell in experiment.cells if id(cell) in cells]
    if lacking := [_name(cell) for cell in experiment.cells if id(cell) not in cells]:
        doubt = f"the search has no winner for {some(lacking)}"
        chosen = [replace(c, tuning=replace(t, doubts=(*t.doubts, doubt))) for c in chosen if (t := c.tuning)]
    return plan.on_fresh_seeds(chosen)


class Stages:
    """An experiment's plan, beside that of its confirmation if it has a search."""

    def __init__(self, plan: Plan) -> None:
        experiment = plan.experiment
        self.search = plan if experiment.document.search else None
        self.confirmation = Plan(confirmation_of(plan), plan.store) if self.search else None
        #: Whether the confirmation is the experiment's result, and the search only a means to it.
        self.has_baseline = has_baseline(experiment.document, experiment.cells)
        #: The trials that stand for the experiment.
        self.main = self.confirmation if self.confirmation and self.has_baseline else plan

    @property
    def compares(self) -> bool:
        """Whether the confirmation sets methods beside each other."""
        return bool(self.confirmation and (self.has_baseline or Results(self.confirmation).compare))


def reported(plan: Plan) -> Plan:
    """The trials that a report opens with and takes its best from. Until a confirmation has any, the search's."""
    main = Stages(plan).main
    return main if main.records else plan
