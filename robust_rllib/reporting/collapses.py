"""Trials that end far below their own best, as their curves show.

Such a trial counts with its final score, so one fall can decide a comparison. Its best is its highest mean over a tenth
of its curve, and its end is the mean over the last twentieth.
"""

from dataclasses import dataclass

import numpy as np

from robust_rllib.reporting.text import counted, decimals_for, plain, rounded
from robust_rllib.spec.trial import Trial
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import LARGEST, Record
from robust_rllib.store.store import Store
from robust_rllib.store.trials import Rows

MIN_POINTS, MIN_STRETCH = 10, 3
#: A fall must exceed each of these: a share of what had been gained, a share of the best, and standard errors.
LOST_SHARE, SHARE_OF_BEST, STANDARD_ERRORS = 0.25, 0.1, 5
MAX_NAMED = 5
_RETURNS = _EVALUATION, _CLEAN, _OBSERVED = "evaluation_return", "clean_return", "observed_return"


@dataclass(frozen=True)
class Fall:
    """Mean returns over the best stretch of a curve, whose middle is at `best_step`, and over its end."""

    best: float
    best_step: int
    end: float
    #: What it gained up to its best, from its lowest point before that.
    gain: float

    def is_far(self, value: float) -> bool:
        return self.best - value > max(LOST_SHARE * self.gain, SHARE_OF_BEST * abs(self.best))


def fall_of(steps: np.ndarray, returns: np.ndarray) -> Fall | None:
    """None unless the last twentieth of the points lies far below the best tenth, and further than noise explains."""
    count = len(returns)
    if count < MIN_POINTS:
        return None
    width, last = max(MIN_STRETCH, count // 10), max(MIN_STRETCH, count // 20)
    stretches = np.lib.stride_tricks.sliding_window_view(returns[:-last], width)
    first = int(np.convolve(returns[:-last], np.ones(width), "valid").argmax())
    best, end = stretches[first], returns[-last:]
    lowest = np.convolve(returns[: first + width], np.ones(MIN_STRETCH) / MIN_STRETCH, "valid").min()
    fall = Fall(float(best.mean()), int(steps[first + width // 2]), float(end.mean()), float(best.mean() - lowest))
    # Steps between neighbours show the noise and not the trend. The two largest may be the rise and the fall.
    noise = np.sort(np.diff(returns) ** 2)[:-2].mean() / 2
    variance = sum(max(noise, np.mean(np.diff(each) ** 2) / 2) / len(each) for each in (best, end))
    return fall if fall.is_far(fall.end) and fall.best - fall.end > STANDARD_ERRORS * np.sqrt(variance) else None


def may_have_fallen(rows: Rows) -> bool:
    """A trial notes this in its record, which spares a report the curves of most trials."""
    points = ([(row["env_steps"], row[name]) for row in rows if name in row] for name in _RETURNS)
    return any(fall_of(*np.transpose(each)) for each in points if each)


def _fall_note(store: Store, trial: Trial, record: Record) -> str | None:
    """Readings that checks contradict may fall because the policy improves, so they say nothing."""
    setting = trial.setting
    if not record.may_have_fallen or (record.contradicted and not setting.knows_clean_reward):
        return None
    training = _CLEAN if setting.knows_clean_reward else _OBSERVED
    curve = store.curve(record.id, ["env_steps", _EVALUATION, training])
    known = {name: np.abs(values) <= LARGEST for name, values in curve.items()}
    name = _EVALUATION if np.sum(known.get(_EVALUATION, 0)) >= MIN_POINTS else training
    if name not in curve or "env_steps" not in curve:
        return None
    rows = known[name] & known["env_steps"]
    fall = fall_of(curve["env_steps"][rows], curve[name][rows])
    is_comparable = name == _EVALUATION or not (setting.evaluation.env_kwargs or setting.evaluation.max_steps)
    if not fall or (is_comparable and not fall.is_far(record.score)):
        return None
    decimals = decimals_for(max(abs(fall.best), abs(fall.end)), fall.best - fall.end)
    best, end, score = (rounded(each, decimals) for each in (fall.best, fall.end, record.score))
    return (
        f"The trial {plain(trial.title)} ended far below its own best. Its "
        f"{'evaluation' if name == _EVALUATION else 'training'} return was {best} around step {fall.best_step:,} and "
        f"{end} at the end{f', and its final policy scores {score}' * is_comparable}."
    )


def collapse_notes(plan: Plan) -> list[str]:
    """It passes over any curve that is damaged."""
    store, trials = plan.store, {trial.id: trial for trial in plan.trials if trial.id in plan.records}
    found, _ = store.files.each(lambda key: _fall_note(store, trials[key], plan.records[key]), list(trials))
    fallen = list(filter(None, found.values()))
    notes = fallen[:MAX_NAMED]
    if len(fallen) > MAX_NAMED:
        notes.append(f"In all, {len(fallen):,} of {counted(len(trials), 'finished trial')} ended far below their best.")
    remedy = (
        "A trial that fell counts with its final score, so the fall may decide a comparison. If its observed return "
        "stayed high, the reward misled the policy, and needs a corrector or checks. Otherwise training was unstable: "
        "lower algorithm.lr, or add seeds to see how often that happens. To keep the best policy as well as the last, "
        "set evaluation.every and evaluation.keep_best."
    )
    return notes + [remedy] * bool(fallen)
