"""What produced a report's numbers: resolved settings, library versions and the command."""

from collections import Counter, defaultdict
from typing import Any

import yaml

from robust_rllib.report.text import plain
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.settings import dotted
from robust_rllib.spec.trial import Setting
from robust_rllib.store.plan import Plan


def resolved_keys(setting: Setting) -> dict[str, Any]:
    """Every key of a trial by its dotted path, defaults included."""
    return dotted(setting.to_dict()) | {"evaluation.deterministic": setting.deterministic_evaluation}


def _cell_keys(plan: Plan, cell: Cell) -> dict[str, Any]:
    """How a user's algorithm is scored is known only from its records."""
    keys, scored = resolved_keys(cell.setting), {record.scored_deterministically for record in plan.records_of(cell)}
    if cell.setting.deterministic_evaluation is None and len(scored) == 1:
        keys["evaluation.deterministic"] = scored.pop()
    return keys


def resolved_experiment(plan: Plan) -> str:
    """YAML: the keys that all cells share, then the rest of each cell's."""
    cells = [_cell_keys(plan, cell) for cell in plan.cells]
    shared = {key: value for key, value in cells[0].items() if all(cell.get(key, ...) == value for cell in cells)}
    search = plan.experiment.document.search
    resolved = {
        "name": plan.experiment.name,
        "seeds": list(plan.experiment.seeds),
        **({"search": masked(search.model_dump(mode="json", exclude_none=True))} if search else {}),
        "every_cell": shared,
        "cells": [
            {"labels": dict(cell.labels), "keys": {key: value for key, value in keys.items() if key not in shared}}
            for cell, keys in zip(plan.cells, cells, strict=True)
        ],
    }
    return yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)


def library_versions(plan: Plan) -> dict[str, Counter[str]]:
    """For each library, how many finished trials ran on each version."""
    versions: dict[str, Counter[str]] = defaultdict(Counter)
    for record in plan.records.values():
        for library, version in record.versions.items():
            versions[plain(library)][plain(version)] += 1
    return versions


def command(plan: Plan) -> str:
    return f"robust-rllib run {plan.experiment.arguments}"
