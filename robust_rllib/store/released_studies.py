"""A study of formats 1 and 5, which kept no experiment file. Its grid is put together from the trials that it lists."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.spec.experiment import Experiment, Options, in_working_folder
from robust_rllib.spec.experiment_file import Document
from robust_rllib.spec.grid import Assignment, Cell, assignments_of
from robust_rllib.spec.overrides import select
from robust_rllib.spec.settings import KeyProblem, Path, dotted, parse
from robust_rllib.spec.trial import Label, Setting, Trial
from robust_rllib.store.records import Member
from robust_rllib.store.searches import winner_name
from robust_rllib.store.store import Store, report_folder

_LOGGER = logging.getLogger("robust_rllib")


@dataclass(frozen=True)
class _ListedCell(Cell):
    #: By seed. They cannot be worked out again from a setting whose secret is masked.
    ids: dict[int, str] = field(default_factory=dict)

    def trials(self, seeds: Sequence[int]) -> list[Trial]:
        trials = super().trials(seeds)
        for trial in trials:
            vars(trial)["id"] = self.ids.get(trial.seed, trial.id)
        return trials


@dataclass
class _Listed:
    labels: dict[str, Label]
    setting: Setting
    ids: dict[int, str]

    def __post_init__(self) -> None:
        self.keys = dotted(self.setting.to_dict())
        written = assignments_of(self.setting.model_dump(mode="json", exclude_defaults=True), ())
        self.written = {each.path: each.value for each in written}

    @property
    def axes(self) -> list[str]:
        """Its other labels are swept keys."""
        labels = self.labels.items()
        return [
            key for key, label in labels if "." not in key and isinstance(label, str) and label != self.keys.get(key)
        ]


def _cells_of(members: list[Member]) -> list[_Listed]:
    """Those that have the axes of the latest run."""
    alike: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        alike[json.dumps([member.labels, member.setting])].append(member)
    cells: dict[tuple[str, str], _Listed] = {}
    for group in alike.values():  # two releases write one setting with different defaults
        labels, setting = dict(group[0].labels), parse(Setting, group[0].setting)
        cell = cells.setdefault((repr(labels), setting.identity), _Listed(labels, setting, {}))
        cell.ids |= {member.seed: member.id for member in group}
    axes = next(iter(cells.values())).axes
    return [cell for cell in cells.values() if cell.axes == axes]


def _told_apart(cells: list[_Listed], finished: set[str]) -> list[_Listed]:
    """Runs with other keys may have given several cells the same labels. The keys that differ then become labels."""
    namesakes: dict[str, list[_Listed]] = defaultdict(list)
    for cell in cells:
        namesakes[repr(cell.labels)].append(cell)
    kept: list[_Listed] = []
    differing: set[str] = set()
    for group in namesakes.values():
        group = [cell for cell in group if not finished.isdisjoint(cell.ids.values())] or group[:1]
        differing |= {key for one in group for key in one.keys if any(one.keys[key] != c.keys.get(key) for c in group)}
        kept += group
    for cell in kept:
        for key in sorted((differing & cell.keys.keys()) - cell.labels.keys()):
            cell.labels[key] = value if isinstance(value := cell.keys[key], Label) else json.dumps(value)
    return kept


def _axis_that_sets(path: Path, cells: list[_Listed], axes: list[str]) -> str | None:
    """The one whose label decides the key's value, or whether it is swept."""
    values = ["swept" if ".".join(path) in cell.labels else repr(cell.written.get(path)) for cell in cells]
    for axis in axes if len(set(values)) > 1 else ():
        labels = [cell.labels[axis] for cell in cells]
        if len(set(zip(labels, values, strict=True))) == len(set(labels)):
            return axis
    return None


def _grid(listed: list[_Listed], axes: list[str]) -> list[Cell]:
    paths = {path for cell in listed for path in cell.written}
    setters = {path: _axis_that_sets(path, listed, axes) for path in paths}

    def assignment(cell: _Listed, path: Path, value: Any) -> Assignment:
        return Assignment(path, value, ("axes", axis, str(cell.labels[axis])) if (axis := setters[path]) else ("base",))

    cells: list[Cell] = []
    for each in listed:
        assignments = tuple(assignment(each, *key) for key in each.written.items())
        cells.append(_ListedCell(each.labels, assignments, ids=each.ids))
        vars(cells[-1])["setting"] = each.setting
    return cells


def experiment_of_members(study: str, store: Store, asked: Options) -> Experiment:
    lacks = f"'{study}' was run by a release that kept no copy of its file"
    if store.files.exists(f"{report_folder(study)}/tables/winners.csv") or winner_name(study) in store.studies():
        raise InputError(
            f"{lacks}, and it was a search, whose candidates must not pass for a comparison. Give its file, or "
            f"'{winner_name(study)}' for the winner's result on fresh seeds."
        )
    if asked.sets:
        raise InputError(f"{lacks}, so --set has nothing to change. Give that file.")
    if not (members := store.members(study)):
        raise InputError(f"'{study}' has no trials in {store.files.path()}. Give its file, and run that.")
    try:
        listed = _cells_of(members)
        axes = listed[0].axes
        listed = _told_apart(listed, store.finished_ids())
        options: dict[str, Any] = {axis: {cell.labels[axis]: {} for cell in listed} for axis in axes}
        seeds = asked.seeds or sorted({seed for cell in listed for seed in cell.ids})
        document = parse(Document, {"name": study, "seeds": seeds, "axes": options})
    except KeyProblem as error:
        raise InputError(f"{lacks}, and its trials cannot be read without it ({error}). Give that file.") from None
    _LOGGER.warning("%s. So whatever its `report` section asked for, such as a baseline, is left out.", lacks)
    cells = select(_grid(listed, axes), asked.only)
    return Experiment(document, cells, in_working_folder(study, {}), "", {}, asked, from_store=True).called(study)
