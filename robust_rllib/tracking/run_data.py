"""What a trial's run should hold, going by the store: its parameters, tags, status and thinned curves."""

import json
import re
from typing import Any

import numpy as np

from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.settings import dotted
from robust_rllib.spec.trial import RECOMMENDED, fingerprint
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.records import Checks, Failure, Member, Record, outdated_note
from robust_rllib.store.store import Store
from robust_rllib.store.trials import Curve

TRIAL_TAG = "trial_id"
STEPS_TAG = "robust_rllib.mirrored_steps"  # absent until the run has been filled once
FORMAT_TAGS = {"robust_rllib.format": "1"}
DETERMINISTIC = "evaluation.deterministic"
MAX_TAG = 5000  # characters
SPEED = "steps_per_cpu_second"  # the one metric that differs when a trial repeats its steps
MAX_POINTS = 100  # per curve: a point costs about 300 bytes, and a grid has thousands of trials
_STORE_ONLY = ("env_steps", "timestamp", "bin_", "critic_votes_")

#: Name, value, time in milliseconds, environment steps.
Point = tuple[str, float, int, int]


def legal_name(name: str) -> str:
    """MLflow rejects a whole batch for one name that it dislikes, or that could be read as a path."""
    return re.sub(r"[^\w. -]|^\.|\.(?=\.)", "_", name)[:250] or "_"


def _scored_deterministically(member: Member, record: Record | None) -> bool | None:
    """None until there is a record, where it follows from a user's class."""
    if record:
        return record.deterministic
    chosen, row = member.setting["evaluation"]["deterministic"], ALGORITHMS.get(member.setting["algorithm"]["type"])
    return row.scored_deterministically if chosen is None and row else chosen


def _keys(member: Member, record: Record | None) -> dict[str, Any]:
    """What the recommended learner chose waits for the record, since a parameter cannot be changed."""
    if member.setting["algorithm"]["type"] != RECOMMENDED.type:
        return member.setting
    stored: dict[str, Any] = record.setting if record else {}
    chosen = {key: stored.get(key, {}) for key in ("algorithm", "normalize")}
    return member.setting | chosen | {"algorithm": chosen["algorithm"] | {"recommended": True}}


def parameters(member: Member, record: Record | None = None) -> dict[str, str]:
    """The axes' labels, the seed, and every resolved key by its dotted path."""
    found = member.labels | {"seed": member.seed}
    absent = {part: {"type": "none"} for part in ("perturbation", "corrector") if member.setting[part] is None}
    for key, value in dotted(
        {key: value for key, value in (_keys(member, record) | absent).items() if value != {}}
    ).items():
        an_axis_has_it = "." not in key and found.get(key, value) != value
        found[f"setting.{key}" if an_axis_has_it else key] = value
    if (deterministic := _scored_deterministically(member, record)) is None:
        del found[DETERMINISTIC]  # a parameter can be added later, but not changed
    else:
        found[DETERMINISTIC] = deterministic
    return {
        legal_name(key): (value if isinstance(value, str) else json.dumps(value))[:6000] for key, value in found.items()
    }


def _checks_text(checks: Checks) -> str:
    text = f"Answered: {checks.answered:,}. Open: {checks.unanswered:,}."
    if not checks.estimate:
        return text
    value, low, high = checks.estimate
    name = "success rate" if checks.is_rate else "successes per episode" if checks.is_count else "true return"
    figures = f"{value:.4g}, with a 95% interval of {low:.4g} to {high:.4g}"
    return f"{text} By {checks.final_answered:,} of them, the final policy's {name} is {figures}."


def tags(member: Member, record: Record | None, failure: Failure | None) -> dict[str, str]:
    """A run gains, changes and loses tags as this does. `failure` is None where there is a record."""
    found = {TRIAL_TAG: member.id} | FORMAT_TAGS
    if failure:
        found["error"] = failure.message
    if record:
        record = record.model_copy(update={"searched_in": member.searched_in})
        reasons = record.why_outdated(member.setting, member.code, member.withdrawn)
        if marks := record.marks(outdated=bool(reasons)):
            found["marks"] = ", ".join(marks)
        if record.origin.choice:
            found["recommended"] = "\n".join(record.origin.choice.lines)
        if record.diagnosis:
            found["diagnosis"] = f"{record.diagnosis.noise} {record.diagnosis.method}"
        if record.checks:
            found["checks"] = _checks_text(record.checks)
        if record.checks and record.checks.alarm:
            found["alarm"] = record.checks.alarm
        if notes := [*map(outdated_note, reasons), *record.notes]:
            found["notes"] = " ".join(f"It {note}." for note in notes)
    return {name: value[:MAX_TAG] for name, value in found.items()}


def stamp(member: Member, record: Record | None) -> str:
    """A digest of a finished trial's run that needs no curve, since a new curve comes with a new record."""
    if record is None:
        return ""
    labels = list(member.labels.items())  # their order shows in the name
    return fingerprint([labels, member.seed, member.setting, final_points(record), tags(member, record, None)])


def curve_points(curve: Curve, budget: int) -> list[Point]:
    """Each metric's first value in every hundredth of the budget.

    The choice never depends on later rows, so a growing curve is mirrored without a change of mind.
    """
    points: list[Point] = []
    for name, values in curve.items():
        if name.startswith(_STORE_ONLY):
            continue
        rows = np.flatnonzero(np.isfinite(values))
        rows = rows[np.diff(curve["env_steps"][rows] * MAX_POINTS // budget, prepend=-1) > 0]
        points += [
            (legal_name(name), float(values[row]), int(curve["timestamp"][row] * 1000), int(curve["env_steps"][row]))
            for row in rows
        ]
    return points


def final_points(record: Record) -> list[Point]:
    values = {
        "return": record.score,
        "final_reward_error": record.reward_error,
        "final_observed_error": record.observed_error,
        "final_observed_return": record.observed_return,
        "final_corrected_return": record.corrected_return,
        "cpu_seconds": record.cpu_seconds,
    }
    if record.trusted and record.trusted.estimate:
        names = (f"final_estimated_return{end}" for end in ("", "_low", "_high"))
        values |= dict(zip(names, record.trusted.estimate, strict=True))
    # MLflow cannot change a value without a new run, so until the last answer the estimate is only in a tag.
    if record.checks and record.checks.estimate and not record.checks.final_open:
        names = (f"final_true_return{end}" for end in ("", "_low", "_high"))
        values |= dict(zip(names, record.checks.estimate, strict=True))
    when = int(record.finished_at * 1000)
    return [(name, value, when, record.env_steps) for name, value in values.items() if value is not None]


class RunData:
    """A trial's run as the store has it now. A damaged file counts as absent, and is named in `damage`."""

    def __init__(self, member: Member, store: Store) -> None:
        self.damage: list[str] = []
        record, curve = None, Curve()
        try:
            record = store.record(member.id)  # before the curve, which is whole once the record exists
        except DamagedFile as error:
            self.damage.append(str(error))
        failure = None if record else Failure(message=self.damage[0]) if self.damage else store.failure(member.id)
        try:
            curve = store.curve(member.id)
        except DamagedFile as error:
            self.damage.append(str(error))
        steps = curve.get("env_steps", np.empty(0))

        self.name = member.name[:250]
        self.axes = set(map(legal_name, member.labels))
        self.steps = int(steps[-1]) if len(steps) else 0
        self.started_at = int(curve["timestamp"][0] * 1000) if len(steps) else None
        self.ended_at = int(record.finished_at * 1000) if record else None
        self.stamp = stamp(member, record)
        self.parameters = parameters(member, record)
        self.tags = tags(member, record, failure) | {STEPS_TAG: str(self.steps)}
        points = curve_points(curve, member.setting["env_steps"])
        # The speed waits for the record: a resumed or second attempt would change it, and so cost a new run.
        self.points = points + final_points(record) if record else [each for each in points if each[0] != SPEED]
        if record:
            self.status = "FINISHED"
        elif failure:
            self.status = "KILLED" if failure.stopped_early else "FAILED"
        else:
            self.status = "RUNNING" if curve else "SCHEDULED"
