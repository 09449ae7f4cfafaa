"""A search's candidates, and the checks of a search against the cells that it tunes."""

import itertools
import math
from typing import Any

from robust_rllib.spec.experiment_file import Document
from robust_rllib.spec.grid import SET, SPACE, Cell, check_sweep, extra_values, refuse_beyond_limit, refuse_beyond_size
from robust_rllib.spec.overrides import refuse_merging_search
from robust_rllib.spec.search import Search
from robust_rllib.spec.settings import KeyProblem
from robust_rllib.spec.trial import Setting
from robust_rllib.spec.tuning import check_keys_apply, search_of


def grid_candidates(cell: Cell, search: Search) -> list[Cell]:
    points = itertools.product(*(values.ends for values in search.space.values()))
    return [cell.with_values(dict(zip(search.space, point, strict=True))) for point in points]


def sample_candidates(cell: Cell, search: Search) -> list[Cell]:
    """Enough candidates to meet every listed value and both ends of every interval."""
    points = [_first(search) | {path: end} for path, values in search.space.items() for end in values.ends]
    return [cell.with_values(point) for point in points] or [cell]


def _count(search: Search) -> int:
    return search.candidates or math.prod(len(values.ends) for values in search.space.values())


def _first(search: Search) -> dict[str, Any]:
    return {path: values.ends[0] for path, values in search.space.items()}


def check_search(document: Document, search: Search, cells: list[Cell]) -> None:
    if len(document.seeds) < 2:
        raise KeyProblem(("seeds",), "a search on one seed would pick the luckiest candidate. Use at least 2.")
    check_keys_apply(document, search, cells)
    tuned = [(cell, own) for cell in cells if (own := search_of(document, cell)).space]
    refuse_beyond_limit(sum(_count(own) for _, own in tuned) * len(document.seeds))
    refuse_beyond_limit(len(cells) * search.confirm_seeds)
    for path, values in search.space.items():
        check_sweep(values.ends, (*SPACE, path))
    firsts, extra = [cell.with_values(_first(own)) for cell, own in tuned], 0
    for first, (_, own) in zip(firsts, tuned, strict=True):
        copies = max(_count(own), sum(len(values.ends) for values in own.space.values()))
        extra += extra_values(sum(each.size for each in first.assignments), copies)
        refuse_beyond_size(extra, first.assignments)
    for cell, own in tuned:
        _check_cell(cell, own)
    refuse_merging_search([cell for cell, _ in tuned], firsts)


def _check_cell(cell: Cell, search: Search) -> None:
    overridden = {".".join(each.path) for each in cell.assignments if each.patch == SET}
    for path in search.space:
        if path in cell.labels or path in overridden:
            raise KeyProblem((*SPACE, path), "is also swept or set by --set. Keep one of them.")
    _check_trusted(search, [candidate.setting for candidate in sample_candidates(cell, search)])
    if search.objective == "reward_error" and not cell.setting.knows_clean_reward:
        problem = "reward_error needs a perturbation or true_reward. Choose another objective."
        raise KeyProblem(("search", "objective"), problem)
    if search.early_stopping and (
        "env_steps" in search.space or search.early_stopping.grace_steps >= cell.setting.env_steps
    ):
        raise KeyProblem(
            ("search", "early_stopping"), "needs one env_steps for all candidates, above grace_steps. Change them."
        )


def _check_trusted(search: Search, candidates: list[Setting]) -> None:
    budgets = {each.has_budget for each in candidates}
    if search.method == "optuna" and any(each.asks_a_person for each in candidates):
        raise KeyProblem(
            ("search", "method"),
            "Optuna chooses each candidate by the results so far, and cannot wait for a person to answer the questions "
            "of trusted.budget. Use `method: grid`, or set true_reward.",
        )
    if search.objective != "estimated_return":
        return
    if not all(each.has_budget or (each.trusted and each.trusted.is_random) for each in candidates):
        problem = "estimated_return needs a random sample of true rewards. Add `trusted: {rate: 0.01}`, or a budget."
        raise KeyProblem(("search", "objective"), problem)
    if len(budgets) > 1:
        raise KeyProblem(
            ("search", "objective"),
            "estimated_return is of the final policy with trusted.budget, and of the last fifth of training without. "
            "Give every candidate the same kind.",
        )
    if search.early_stopping and True in budgets:
        raise KeyProblem(
            ("search", "early_stopping"),
            "trusted.budget estimates the return of the final policy only, so a candidate cannot be judged sooner. "
            "Remove this key, or choose another objective.",
        )
