"""Runs the detectors over a log, and ranks its rows by how suspect they are."""

from dataclasses import dataclass

import numpy as np

from robust_rllib.audit.analysis.cross_fitting import Expectation, Folds
from robust_rllib.rewards.correctors.mrc.residuals import FAR
from robust_rllib.rewards.faults.detector import Kind, Task
from robust_rllib.rewards.faults.findings import DETECTORS, Findings, Repair
from robust_rllib.rewards.faults.harmless import DEPENDS, FLAT, ONLY_REWARD
from robust_rllib.rewards.faults.noise import WILD
from robust_rllib.rewards.faults.sensor_faults import markers_among
from robust_rllib.rewards.trees import extra_trees

SUSPECT = 0.5
LEAST_EXPLAINED = 0.2  # of the variance
_EXAMINED_ROWS = 100_000
_CONSTANT_SHARE = 0.8
_ENDING_ROWS, _FEWEST_USUAL_ROWS = 3000, 100  # that the trees for last rows learn from
_UNUSUAL = 2  # times the miss that one other row in a hundred exceeds
#: The ranges of suspicion: of what seems sound, of what is suspect but left, and of what is repaired.
_TIERS = np.array([[0, SUSPECT], [0.55, 0.75], [0.8, 1]])


@dataclass(frozen=True)
class Faults:
    """Its arrays have an entry for each row."""

    expectation: Expectation
    findings: Findings
    kinds: np.ndarray
    suspicion: np.ndarray
    corrected: np.ndarray
    #: The share of the sound readings' variance that the inputs account for.
    explained: float
    #: Their root mean squared distance from their modes.
    scatter: float
    #: The episodes' last rows whose reading is far from what such a step usually gets, the furthest first.
    unusual_endings: np.ndarray

    @property
    def is_explained(self) -> bool:
        return self.explained >= LEAST_EXPLAINED

    @property
    def modes(self) -> np.ndarray:
        return self.expectation.opinion.modes

    @property
    def spread(self) -> float:
        return self.expectation.spread

    @property
    def kept_misses(self) -> np.ndarray:
        """Far from its mode, and taken for true."""
        return self.expectation.judged & (self.kinds == Kind.SOUND) & (_distances(self.expectation) > 1)


def soft_step(sizes: np.ndarray) -> np.ndarray:
    """From 0 to 1, and a half at a size of 1."""
    return 1 - 1 / (1 + np.square(np.clip(sizes, -1e9, 1e9)))


def _distances(expectation: Expectation) -> np.ndarray:
    """Each reading's from its mode. Above 1 it is beyond the fit's own errors."""
    opinion = expectation.opinion
    errors = np.where(expectation.judged, np.abs(expectation.readings - opinion.modes), 0)
    return errors / (FAR * np.maximum(opinion.radius, FLAT * expectation.spread))


def _fit(expectation: Expectation, sound: np.ndarray) -> tuple[float, float]:
    """The share of the `sound` readings' variance that is explained, and their root mean squared error."""
    readings, spread = expectation.readings, expectation.spread
    if sound.sum() < expectation.judged.sum() / 5:
        return 0.0, spread
    values = readings[sound]
    scatter = float(np.sqrt(np.mean((values - expectation.opinion.modes[sound]) ** 2)))
    if values.std() > FLAT * spread:
        return max(0.0, float(1 - scatter**2 / values.var())), scatter
    # One level. If that is zero or not nearly all there is, the rest is the reward, and nothing predicts it.
    level = np.median(values)
    share = np.mean(readings[expectation.judged] == level)
    return float(share == 1 or (level != 0 and share >= _CONSTANT_SHARE)), scatter


def _examine(folds: Folds, expectation: Expectation, seeks_markers: bool) -> Findings:
    """A long log is sampled, and its markers on their own, since they may be few."""
    judged, steps = expectation.judged, folds.steps
    marked = judged & markers_among(expectation.readings)
    rows = np.union1d(folds.sample(judged, _EXAMINED_ROWS), folds.sample(marked, _EXAMINED_ROWS // 100))
    kinds = [kind for kind in DETECTORS if seeks_markers or kind is not Kind.MISSING]
    first = steps.observations.width
    task = Task(expectation.spread, steps.ends_early, slice(first, first + steps.actions.width))
    return Findings.of(expectation.of_rows(rows, steps.features(rows)), task, kinds)


def _are_odd(expectation: Expectation, findings: Findings, looks: np.ndarray) -> np.ndarray:
    """The readings that a person should see, if they are left. Luck is not among them."""
    readings, judged = expectation.readings, expectation.judged
    luck = [each.kind for each in findings.doubts if each.doubt in (DEPENDS, ONLY_REWARD)]
    looks_faulty = ~np.isin(looks, [Kind.SOUND, Kind.NOISE, *luck]) & (_distances(expectation) > 1)
    # A row that lacks an input has no mode, and can only be compared with the other readings.
    is_wild = np.abs(readings - readings.clip(*np.percentile(readings[judged], [1, 99]))) > WILD * expectation.spread
    return np.where(judged, looks_faulty | (looks == Kind.MISSING), is_wild) & ~expectation.steps.ends


def _unusual_endings(folds: Folds, expectation: Expectation, corrected: np.ndarray) -> np.ndarray:
    """The main model knows which rows are last, and may have learnt their spikes. These trees see only other rows."""
    steps, judged = folds.steps, expectation.judged
    usual, last = folds.sample(judged & ~steps.ends, _ENDING_ROWS), np.flatnonzero(judged & steps.ends)
    if len(usual) < _FEWEST_USUAL_ROWS or not len(last):
        return last[:0]
    known = steps.observations.width + steps.actions.width  # a last row may have no next observation
    trees, unseen = extra_trees(steps.features(usual)[:, :known], corrected[usual], folds.seed)
    usual_miss = np.quantile(np.abs(corrected[usual] - unseen), 0.99)
    predicted = np.concatenate([trees.predict(features[:, :known]) for _, features in steps.pieces(last)])
    misses = np.abs(expectation.readings[last] - predicted)
    order = np.argsort(-misses)
    return last[order][misses[order] > max(_UNUSUAL * usual_miss, FLAT * expectation.spread)]


def find_faults(folds: Folds, expectation: Expectation, seeks_markers: bool) -> Faults:
    steps, readings, judged = folds.steps, expectation.readings, expectation.judged
    findings = _examine(folds, expectation, seeks_markers)
    pieces = [findings.repair(expectation.of_rows(*piece)) for piece in steps.pieces(np.arange(len(steps)))]
    rewards, looks, repaired = Repair(*map(np.concatenate, zip(*pieces, strict=True)))
    missing = repaired & (looks == Kind.MISSING)
    kinds = np.where(missing | (judged & (repaired | (looks == Kind.DRIFT))), looks, Kind.SOUND)

    distances = _distances(expectation)
    explained, scatter = _fit(expectation, judged & (distances < 1) & (~repaired | (looks == Kind.NOISE)))
    fills = steps.complete & (explained >= LEAST_EXPLAINED or bool(set(np.unique(kinds)) - {Kind.SOUND, Kind.MISSING}))
    corrected = np.where(missing, np.where(fills, rewards, np.nan), np.where(judged, rewards, readings))

    kinds[(kinds == Kind.SOUND) & _are_odd(expectation, findings, looks)] = Kind.ODD
    tiers = np.select([np.isin(kinds, (Kind.SOUND, Kind.NOISE)), np.isin(kinds, (Kind.ODD, Kind.DRIFT))], [0, 1], 2)
    least, most = _TIERS[tiers].T
    suspicion = np.where(missing, 1, least + (most - least) * soft_step(distances))
    endings = _unusual_endings(folds, expectation, corrected)
    return Faults(expectation, findings, kinds, suspicion, corrected, explained, scatter, endings)
