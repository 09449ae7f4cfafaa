"""Training curves, reduced cell by cell so that memory does not grow with the number of trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robust_rllib.reporting.results import Outcome
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.records import LARGEST, LAST_FIFTH_BEGINS
from robust_rllib.store.store import Store
from robust_rllib.store.trials import Curve

POINTS = 100


@dataclass(frozen=True)
class Band:
    """The mean over seeds at each step count, and its standard error, which is NaN for one seed."""

    steps: np.ndarray
    mean: np.ndarray
    error: np.ndarray


def mean_and_errors(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the first axis, which holds the seeds."""
    mean = values.mean(0)
    return mean, values.std(0, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.full_like(mean, np.nan)


def band_of(curves: Sequence[Curve], metric: str, budget: int) -> Band | None:
    """Each seed's mean in each hundredth of the budget, then the mean over seeds.

    A seed with no value in a stretch keeps its last one, so that every point rests on the same seeds.
    """
    curves = [curve for curve in curves if metric in curve]
    if not curves:
        return None
    steps, values = (np.concatenate([curve[name] for curve in curves]) for name in ("env_steps", metric))
    seeds = np.repeat(np.arange(len(curves)), [len(curve[metric]) for curve in curves])
    known = np.isfinite(values)
    steps, values = steps[known], values[known]
    stretches = np.ceil(steps * POINTS / budget).astype(int).clip(1, POINTS) - 1
    slots = seeds[known] * POINTS + stretches
    # Both have the shape (seeds, stretches). pandas' groupby takes over ten times as long, which a large grid feels.
    counts, sums = (np.bincount(slots, each, len(curves) * POINTS).reshape(-1, POINTS) for each in (None, values))
    # For each stretch, the latest one up to it in which the seed has a value.
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(POINTS), -1), 1)
    shown = counts.any(0) & (latest >= 0).all(0)
    if not shown.any():
        return None
    means = np.take_along_axis(sums / np.maximum(counts, 1), latest[:, shown], 1)
    return Band(np.bincount(stretches, steps, POINTS)[shown] / counts.sum(0)[shown], *mean_and_errors(means))


def last_fifth(curve: Curve, metric: str) -> np.ndarray:
    steps = curve["env_steps"]
    return curve.get(metric, np.full(len(steps), np.nan))[steps > LAST_FIFTH_BEGINS * steps[-1]]


def late_means(curves: Sequence[Curve], metric: str) -> np.ndarray:
    """Each seed's mean over the last fifth of training, for the seeds that have a value there."""
    tails = (last_fifth(curve, metric) for curve in curves)
    return np.array([np.nanmean(tail) for tail in tails if np.isfinite(tail).any()])


class Curves:
    """Reads the curves and kept states of finished trials. `problems` names the files that it could not read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.problems: dict[str, None] = {}

    def _left_out(self, problem: str) -> None:
        self.problems[f"{problem} The figures that need it leave that trial out."] = None

    def read(self, outcome: Outcome, metrics: Sequence[str]) -> list[Curve]:
        def whole_curve(trial_id: str) -> Curve:
            curve = self._store.curve(trial_id, ["env_steps", *metrics])
            if not len(curve.get("env_steps", ())):
                raise DamagedFile(f"The curve of trial {trial_id} is missing.")
            if not (np.abs(curve["env_steps"]) <= LARGEST).all():
                raise DamagedFile(f"The curve of trial {trial_id} is damaged.")
            return curve

        curves, problems = self._store.files.each(whole_curve, [record.id for record in outcome.records])
        for problem in problems.values():
            self._left_out(problem)
        return list(curves.values())

    def band(self, outcome: Outcome, metric: str) -> Band | None:
        return band_of(self.read(outcome, [metric]), metric, outcome.setting.env_steps)

    def _states_of(self, trial_id: str, width: int | None) -> np.ndarray:
        states = self._store.arrays("states", trial_id).get("states", np.zeros(0))
        is_table = states.size and states.ndim == 2 and states.dtype.kind in "biuf" and width in (None, states.shape[1])
        if not (is_table and (np.abs(states.astype(float)) <= np.finfo(np.float32).max).all()):
            raise DamagedFile(f"The kept states of trial {trial_id} are damaged.")
        return states

    def states(self, outcome: Outcome, limit: int) -> np.ndarray | None:
        """At most `limit` kept states, spread evenly over the seeds and over training."""
        kept: list[np.ndarray] = []
        for record in outcome.records if outcome.setting.keep_states else ():
            try:
                states = self._states_of(record.id, kept[0].shape[1] if kept else None)
            except DamagedFile as error:
                self._left_out(str(error))
                continue
            kept.append(states[:: -(-len(states) * len(outcome.records) // limit)].astype(float))
        return np.concatenate(kept) if kept else None
