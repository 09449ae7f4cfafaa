"""A search's winners and baselines, as an experiment file that runs them on fresh seeds."""

import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from robust_rllib.reporting.caveats import provisos
from robust_rllib.reporting.confirmation import Stages
from robust_rllib.reporting.results import Results
from robust_rllib.spec.experiment import Experiment, load_experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.trial import describe
from robust_rllib.spec.yaml_loader import write_yaml
from robust_rllib.store.plan import Plan
from robust_rllib.store.searches import winner_name, winner_path

_HEADER = """\
# The winners of the search '{name}', chosen by mean {objective} over seeds {seeds}.
# The seeds here are fresh, so these results are free of the luck that the choice rewards.
"""


class WinnerFile(NamedTuple):
    masked: str  # as it is stored
    whole: str  # with any secret that the search's own file holds


def _axes(stages: Stages, fresh: Experiment) -> dict[str, Any]:
    """The search's own axis, if it has just the one that is compared. Else a winner may differ in every cell."""
    document, axis = fresh.document, next(iter(fresh.document.axes), "")
    if not (stages.compares and all(list(cell.labels) == [axis] for cell in fresh.cells)):
        return {"axes": {"winner": {_label(cell): cell.keys() for cell in fresh.cells}}}
    options = {cell.labels[axis]: cell.keys() for cell in fresh.cells}
    baseline = {"baseline": document.report.baseline} if document.report.baseline in options else {}
    return {"axes": {axis: options}, "report": {"compare": axis} | baseline}


def _label(cell: Cell) -> str:
    return describe(cell.labels | (cell.tuning.values if cell.tuning else {}))


def winner_file(plan: Plan) -> WinnerFile | None:
    """None if cells are tuned, and none has a candidate that can be ranked."""
    if plan.own_cells and not any(plan.rankings()):
        return None
    experiment, stages = plan.experiment, Stages(plan)
    assert stages.confirmation
    keys: dict[str, Any] = {
        "name": winner_name(experiment.name),
        "seeds": list(plan.fresh_seeds),
        **_axes(stages, stages.confirmation.experiment),
        **experiment.document.model_dump(
            include={"resources", "checkpoint_seconds", "stall_seconds", "keep_checkpoints"}, exclude_defaults=True
        ),
    }
    results = Results(plan)
    header = _HEADER.format(
        name=experiment.name, objective=" or ".join(results.objectives), seeds=list(experiment.seeds)
    )
    header += f"# The choice is provisional, since {amiss}.\n" if (amiss := provisos(results.outcomes)) else ""
    return WinnerFile(header + write_yaml(masked(keys)), header + write_yaml(keys))


def store_winner(plan: Plan) -> Experiment | None:
    """Writes that file into the store, and returns its trials as an experiment that knows how they were tuned.

    Where methods are compared, that has the search's own axes and labels.
    """
    if (text := winner_file(plan)) is None:
        return None
    plan.note_search()
    files, name, stages = plan.store.files, winner_path(plan.experiment.name), Stages(plan)
    files.write(name, text.masked.encode())
    with tempfile.TemporaryDirectory() as folder:  # the store need not be a local folder
        copy = Path(folder, Path(name).name)
        copy.write_text(text.whole, "utf-8")
        winner = load_experiment(str(copy))
    winner = replace(winner, source=replace(winner.source, path=plan.experiment.source.path))  # where its modules are
    assert stages.confirmation
    fresh = stages.confirmation.experiment
    if stages.compares:
        document = fresh.document.model_copy(update={"name": winner.name})
        return replace(winner, document=document, cells=fresh.cells, arguments=fresh.arguments)
    cells = [replace(cell, tuning=own.tuning) for cell, own in zip(winner.cells, fresh.cells, strict=True)]
    return replace(winner, cells=cells, arguments=shlex.quote(files.path(name)))
