"""The finished trials of a study that its experiment no longer covers, and the keys in which they differ."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from robust_rllib.spec.grid import SET, Cell
from robust_rllib.spec.settings import KeyProblem, dotted, parse
from robust_rllib.spec.trial import Label, Setting, fingerprint
from robust_rllib.spec.tuning import search_of
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import Member
from robust_rllib.store.searches import winner_name

MAX_COMPARED = 200_000  # pairs of an earlier cell and a present one; beyond that, earlier cells are only counted


@dataclass(frozen=True)
class Earlier:
    """The finished trials of one earlier cell."""

    count: int
    labels: dict[str, Label]
    #: Each key in which it differs from the cell that took its place, with its value then and now. `...` is none.
    changes: dict[str, tuple[Any, Any]]
    #: Whether that cell has yet to have as many results, and its keys were not chosen by --set.
    is_missed: bool = False
    #: Whether it is still in the file, so that other --seeds or --only would include it.
    is_in_the_file: bool = False


def _keys(setting: dict[str, Any]) -> dict[str, Any]:
    with contextlib.suppress(KeyProblem):  # with today's defaults, for keys that its release lacked
        setting = parse(Setting, setting).to_dict()
    return {key: value for key, value in dotted(setting).items() if value not in (None, {})}


def _changes(then: dict[str, Any], now: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Another type brings other keys, which are left out."""
    found = {key: pair for key in then | now if (pair := (then.get(key, ...), now.get(key, ...)))[0] != pair[1]}
    retyped = tuple(key.removesuffix("type") for key in found if key.endswith(".type"))
    return {key: pair for key, pair in found.items() if key.endswith(".type") or not key.startswith(retyped)}


@dataclass(frozen=True)
class _Present:
    cell: Cell
    keys: dict[str, Any]
    varied: set[str]  # the keys that are swept or searched
    planned: int
    ended: int


def _present_cells(plan: Plan, finished: set[str]) -> Iterator[_Present]:
    """A search's candidates, and its baselines on their own seeds. A cell stands in for candidates yet to be drawn."""
    document, seeds, ended = plan.experiment.document, plan.experiment.seeds, finished | plan.stopped
    rows = [(cell, found or [cell], seeds) for cell, found in zip(plan.own_cells, plan.candidates, strict=True)]
    for own, cells, on in rows + [(cell, [cell], plan.fresh_seeds) for cell in plan.baselines]:
        searched = search_of(document, own).space if document.search else {}
        varied = own.labels.keys() - document.axes.keys() | searched.keys()
        for cell in cells:
            count = sum(trial.id in ended for trial in cell.trials(on))
            yield _Present(cell, _keys(cell.setting.to_dict()), varied, len(on), count)


def _outside(plan: Plan, finished: set[str]) -> list[list[Member]]:
    """By cell. A search's winners are among them only if their candidates are."""
    name, members = plan.experiment.name, dict[str, Member]()
    for study in (winner_name(name), name) if plan.experiment.document.search else (name,):
        members |= {member.id: member for member in plan.store.members(study)}
    confirming = {trial.id for cell in (*plan.cells, *plan.baselines) for trial in cell.trials(plan.fresh_seeds)}
    cells = defaultdict(list)
    for member in (members[key] for key in sorted((members.keys() & finished) - plan.ids - confirming)):
        cells[fingerprint(member.setting)].append(member)
    return list(cells.values())


def _beside(members: list[Member], cells: list[_Present], is_narrowed: bool) -> Earlier:
    """`cells` are those that may have taken its place."""
    count, labels = len(members), members[0].labels
    if not cells:
        return Earlier(count, labels, {}, is_in_the_file=is_narrowed)
    then = _keys(members[0].setting)
    changes, nearest = min(((_changes(then, each.keys), each) for each in cells), key=lambda p: (len(p[0]), p[1].ended))
    if not changes:
        return Earlier(count, labels, {}, is_in_the_file=True)
    if not (changes := {key: pair for key, pair in changes.items() if key not in nearest.varied & labels.keys()}):
        return Earlier(count, labels, {}, is_in_the_file=is_narrowed)
    asked = {".".join(each.path) for each in nearest.cell.assignments if each.patch == SET} | nearest.varied
    is_missed = nearest.ended < min(count, nearest.planned) and not changes.keys() <= asked
    return Earlier(count, labels, changes, is_missed)


def earlier_results(plan: Plan) -> list[Earlier]:
    """An earlier cell is compared with the most similar one that has its options, or with any if those are gone.

    The experiment that confirms a search has none of its own: the search's has them.
    """
    if any(cell.tuning for cell in plan.cells) or not (
        outside := _outside(plan, finished := plan.store.finished_ids())
    ):
        return []
    axes, everywhere = plan.experiment.document.axes, list(_present_cells(plan, finished))
    by_options = defaultdict(list)
    for each in everywhere:
        by_options[tuple(each.cell.labels[axis] for axis in axes)].append(each)
    found, compared, is_narrowed = [], 0, " --only " in plan.experiment.arguments
    for members in outside:
        options = tuple(members[0].labels.get(axis, "") for axis in axes)
        is_known = all(option in known for option, known in zip(options, axes.values(), strict=True))
        cells = by_options[options] if is_known else everywhere
        compared += len(cells)
        found.append(_beside(members, cells if compared <= MAX_COMPARED else [], is_narrowed))
    return found
