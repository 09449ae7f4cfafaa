"""An experiment's finished trials as rows: `trials.csv`, and the DataFrames of `load_results`."""

from functools import cached_property
from typing import Any

import pandas as pd

from robust_rllib.errors import InputError, suggest
from robust_rllib.reporting.caveats import basis_notes, damage, few_evaluations, provisos
from robust_rllib.reporting.checks import alarms_of
from robust_rllib.reporting.confirmation import Stages
from robust_rllib.reporting.left_out import LeftOut
from robust_rllib.reporting.results import Results, marks_of, tallies
from robust_rllib.reporting.text import listed
from robust_rllib.spec.experiment_file import MEASURES
from robust_rllib.spec.grid import Cell
from robust_rllib.spec.trial import Label, Trial
from robust_rllib.store.plan import Plan

# With a dot, which no axis has.
MARKS = "trial.marks"
_AVERAGED = ("return.evaluations", "return.last_policy")
_FILLED = "return.missing_share"
_CANDIDATES = "search.candidates"
_COUNT = "trusted.count"
_START = ("start.trial_id", "start.env_steps", "start.trusted")
# The estimate from a random sample is of late training, and a budget's is of the final policy.
_SAMPLED = ("trusted.estimated_return", "trusted.low", "trusted.high")
_CHECKED = tuple(
    f"trusted.{each}" for each in ("open", "alarm", "final_count", "final_return", "final_low", "final_high")
)


def _tuned(cell: Cell) -> dict[str, Label]:
    return cell.tuning.values | {_CANDIDATES: cell.tuning.candidates} if cell.tuning else {}


def trial_columns(plan: Plan) -> list[str]:
    labels = dict.fromkeys(key for cell in plan.cells for key in cell.labels | _tuned(cell) if key not in MEASURES)
    kinds = {bool(record.checks) for record in plan.records.values() if record.trusted}
    trusted = [_COUNT] * bool(kinds) + [*_SAMPLED] * (False in kinds) + [*_CHECKED] * (True in kinds)
    marks = [MARKS] if any(map(plan.marks, plan.records.values())) else []
    averaged = _AVERAGED if plan.experiment.document.report.last_evaluations > 1 else ()
    filled = [_FILLED] if any(record.partly_estimated for record in plan.records.values()) else []
    started = _START if any(record.origin.start for record in plan.records.values()) else ()
    return ["trial_id", "seed", *labels, *MEASURES, *averaged, *filled, *trusted, *started, *marks]


def _row(plan: Plan, trial: Trial) -> dict[str, Any]:
    record = plan.records[trial.id]
    row: dict[str, Any] = {"trial_id": trial.id, "seed": trial.seed, **trial.labels}
    row |= {measure: plan.value_of(record, measure) for measure in MEASURES}
    row |= zip(_AVERAGED, (len(plan.evaluations_of(record)), record.score), strict=True)
    row[_FILLED] = record.evaluation_missing_share
    if record.trusted:
        row[_COUNT] = record.trusted.count
        row |= zip(_SAMPLED, record.trusted.estimate or (), strict=False)
    if start := record.origin.start:
        row |= zip(_START, (start.id, start.env_steps, start.trusted), strict=True)
    if checks := record.checks:
        values = (checks.unanswered, checks.alarm or "", checks.final_answered, *(checks.estimate or ()))
        row |= zip(_CHECKED, values, strict=False)
    return row | {MARKS: ", ".join(plan.marks(record))}


def trial_rows(plan: Plan) -> list[dict[str, Any]]:
    """A trial that two cells share has a row in each, so that grouping by labels gives the report's means."""
    columns = trial_columns(plan)
    trials = ((cell, trial) for cell in plan.cells for trial in cell.trials(plan.experiment.seeds))
    rows = (_tuned(cell) | _row(plan, trial) for cell, trial in trials if trial.id in plan.records)
    return [{key: value for key, value in row.items() if key in columns} for row in rows]


class ResultFrames:
    """What `load_results` returns.

    Attributes:
        trials: A row for each finished trial, as in the report's `trials.csv`. Its columns are `trial_id`, `seed`,
            each axis and swept key, `env_steps`, `cpu_seconds`, `return` and `reward_error`. Further columns, with a
            dot in their names, appear where trials have marks, trusted rewards or missing ones. With a budget of
            checks, `trusted.final_return` is the final policy's true return, by the answers as they stand now.
            For a search with baselines, they are the trials that compare all methods on fresh seeds. For any other
            search, they are the candidates'.
    """

    def __init__(self, plan: Plan, stages: Stages | None = None) -> None:
        """With `stages`, it holds that one of their plans."""
        self._store, self._stages = plan.store, stages or Stages(plan)
        plan = plan if stages else self._stages.main
        trials = pd.DataFrame(trial_rows(plan), columns=trial_columns(plan))
        self.trials: pd.DataFrame = trials.astype({"reward_error": float})

    def __repr__(self) -> str:
        return repr(self.trials)

    def _repr_html_(self) -> str | None:
        return self.trials._repr_html_()

    @cached_property
    def search(self) -> "ResultFrames | None":
        """The candidates on the search's own seeds, which flatter the winners. None without a search."""
        return ResultFrames(self._stages.search, self._stages) if self._stages.search else None

    @cached_property
    def confirmation(self) -> "ResultFrames | None":
        """The winners and any baselines on fresh seeds. None without a search."""
        return ResultFrames(self._stages.confirmation, self._stages) if self._stages.confirmation else None

    def curves(self, *metrics: str) -> pd.DataFrame:
        """Reads the training curves of the finished trials.

        Args:
            *metrics: Names from docs/reference/store.md, such as `"clean_return"`. With none, every metric is read.

        Returns:
            A row for each iteration of each trial, with the trial's id, seed and labels, `env_steps` and the metrics.
            A metric that a trial did not record is NaN.

        Raises:
            InputError: If no trial recorded one of the metrics.
        """
        labels = self.trials.drop(columns=list(MEASURES)).reset_index(drop=True)
        if not (ids := labels["trial_id"].tolist()):
            raise InputError("none of these trials is finished, so there are no curves. Run the experiment to its end.")
        frames = [pd.DataFrame(self._store.curve(each, ["env_steps", *metrics] if metrics else None)) for each in ids]
        curves = pd.concat(frames, keys=range(len(ids))).droplevel(1)
        for metric in set(metrics) - set(curves):
            raise InputError(f"no trial recorded '{metric}'. {suggest(metric, self._store.curve(ids[0]))}")
        curves = curves.rename(columns={key: f"{key}.metric" for key in labels})
        return labels.join(curves, how="inner").reset_index(drop=True)


def doubts_about(plan: Plan) -> list[str]:
    """What a reader of the rows should know, and would learn from the report."""
    stages, left_out = Stages(plan), LeftOut(plan).missed
    plan, outcomes = stages.main, Results(stages.main).outcomes
    doubts = [f"{message} That trial is left out." for message in damage(list(plan.damaged.values()))]
    if marks := marks_of(plan.records.values(), plan.outdated):
        doubts.append(f"Among these trials: {listed(tallies(marks))}. See the column {MARKS}.")
    if stages.has_baseline and not plan.records:
        doubts.append("No trial on fresh seeds is finished, so `trials` is empty. `search.trials` has the candidates.")
    elif stages.has_baseline and (amiss := provisos(outcomes)):
        doubts.append(f"This comparison is provisional, since {amiss}.")
    elif stages.compares and not stages.has_baseline:
        doubts.append("These are the search's own trials, which flatter. Compare methods by `confirmation.trials`.")
    return [*doubts, *left_out, *alarms_of(plan), *basis_notes(outcomes), *few_evaluations(plan)]
