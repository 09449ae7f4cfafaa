"""An experiment's results as rows: `trials.csv`, and pandas DataFrames."""

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from robust_rllib.errors import InputError, suggest
from robust_rllib.report.caveats import basis_notes, coverage, damage, few_evaluations
from robust_rllib.report.results import Results, marks_of, tallies
from robust_rllib.report.text import listed
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.experiment_file import MEASURES
from robust_rllib.spec.trial import Trial
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import Record
from robust_rllib.store.store import Store

if TYPE_CHECKING:
    import pandas as pd

# With a dot, which no axis has.
MARKS = "trial.marks"
_AVERAGED = ("return.evaluations", "return.last_policy")
_FILLED = "return.missing_share"
_TRUSTED = ("trusted.count", "trusted.estimated_return", "trusted.low", "trusted.high")


def require_results(plan: Plan) -> None:
    if plan.records:
        return
    problems = [*damage(list(plan.damaged.values())), *coverage(plan)]
    if plan.failures:
        problems.append(f"Failed trials: {len(plan.failures):,}. `robust-rllib plan` shows why.")
    remedy = " ".join(problems) or "Run it first, or give the --storage that it was run with."
    raise InputError(f"{plan.store.files.path()} holds no finished trial of '{plan.experiment.name}'. {remedy}")


def _finished(plan: Plan) -> list[Trial]:
    return [trial for trial in plan.trials if trial.id in plan.records]


def trial_columns(plan: Plan) -> list[str]:
    labels = dict.fromkeys(key for cell in plan.cells for key in cell.labels if key not in MEASURES)
    trusted = _TRUSTED if any(record.trusted for record in plan.records.values()) else ()
    marks = [MARKS] if any(map(plan.marks, plan.records.values())) else []
    averaged = _AVERAGED if plan.experiment.document.report.last_evaluations > 1 else ()
    filled = [_FILLED] if any(record.partly_estimated for record in plan.records.values()) else []
    return ["trial_id", "seed", *labels, *MEASURES, *averaged, *filled, *trusted, *marks]


def _averaged(plan: Plan, record: Record) -> dict[str, Any]:
    return dict(zip(_AVERAGED, (len(plan.evaluations_of(record)), record.score), strict=True))


def _trusted(record: Record) -> dict[str, Any]:
    used = record.trusted
    return dict(zip(_TRUSTED, (used.count, *(used.estimate or ())), strict=False)) if used else {}


def trial_rows(plan: Plan) -> list[dict[str, Any]]:
    """A trial that two cells share has a row in each, so that grouping by labels gives the report's means."""
    columns = trial_columns(plan)
    return [
        {"trial_id": trial.id, "seed": trial.seed}
        | trial.labels
        | {measure: plan.value_of(plan.records[trial.id], measure) for measure in MEASURES}
        | (_averaged(plan, plan.records[trial.id]) if _AVERAGED[0] in columns else {})
        | ({_FILLED: plan.records[trial.id].filled_share} if _FILLED in columns else {})
        | _trusted(plan.records[trial.id])
        | ({MARKS: ", ".join(plan.marks(plan.records[trial.id]))} if MARKS in columns else {})
        for trial in _finished(plan)
    ]


class ResultFrames:
    """`trials` has the rows and columns of `trials.csv`."""

    def __init__(self, plan: Plan) -> None:
        import pandas as pd  # reports do without it, and it takes a while

        self._plan = plan
        self.trials = pd.DataFrame(trial_rows(plan), columns=trial_columns(plan)).astype({"reward_error": float})

    def curves(self, *metrics: str) -> "pd.DataFrame":
        """A row per iteration of each finished trial: id, seed, labels, `env_steps`, and these metrics or all."""
        import pandas as pd

        store, trials = self._plan.store, _finished(self._plan)
        frames = [pd.DataFrame(store.curve(trial.id, ["env_steps", *metrics] if metrics else None)) for trial in trials]
        curves = pd.concat(frames, ignore_index=True)
        for metric in set(metrics) - set(curves):
            raise InputError(f"no trial recorded '{metric}'. {suggest(metric, store.curve(trials[0].id))}")
        labels = self.trials.drop(columns=list(MEASURES))
        repeated = labels.loc[labels.index.repeat([len(frame) for frame in frames])].reset_index(drop=True)
        return repeated.join(curves.rename(columns={key: f"{key}.metric" for key in labels}))


def load_results(
    experiment: str | os.PathLike[str],
    storage: str | os.PathLike[str] = "results",
    *,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> ResultFrames:
    """The finished trials of a bundled experiment or a file. The other arguments are the command line's options."""
    plan = Plan(load_experiment(os.fspath(experiment), seeds=seeds, only=only, sets=sets), Store(os.fspath(storage)))
    require_results(plan)
    for message in damage(list(plan.damaged.values())):
        warnings.warn(f"{message} That trial is left out.", stacklevel=2)
    if marks := marks_of(plan.records.values(), plan.outdated):
        warnings.warn(f"Among these trials: {listed(tallies(marks))}. See the column {MARKS}.", stacklevel=2)
    for note in (*basis_notes(Results(plan).outcomes), *few_evaluations(plan)):
        warnings.warn(note, stacklevel=2)
    return ResultFrames(plan)
