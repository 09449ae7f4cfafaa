"""Whether taking something out of the readings could alter which behaviour is best.

It cannot if the mean reading is a rising straight line in the corrected reward. If episodes can end early, that line
must also pass through zero, since a constant on every step pays for going on, or for stopping.
"""

import numpy as np

from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS, depends
from robust_rllib.rewards.faults.detector import Task
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.rowwise import where

TOO_FEW = "they are too few to tell from rare true rewards"
DEPENDS = "they depend on the state or the action, as luck does"
ONLY_REWARD = "nothing else in the reward varies, so they may be all that there is to learn"
SHIFTS = "episodes can end early, so removing them would change what it is worth to go on"
OUTWEIGHS = "the last steps pay much and cannot be repaired, so repairing the others would tilt the balance"
_PAYOUTS, _TILT = 0.5, 0.1  # of all other rewards, and of the readings
_FEWEST_OF_ONE_SIZE = 200  # a prize or a fine has one size, so such outliers need more evidence
_RELIABLE, _MOST = 0.9, 0.6  # of the usual chance of an inlier, and the share of the outliers on such transitions
_SLIGHT, _SHIFT_ERRORS = 0.02, 2.8  # a shift must exceed this share of the usual reward, and so many standard errors
FLAT = 0.05  # spreads
#: Between the octaves by which outliers are classed, in spreads.
SIZE_EDGES = 2.0 ** np.arange(-6, 30)
SIZES = len(SIZE_EDGES)


def is_flat(readings: Readings, task: Task) -> bool:
    """Whether nearly all transitions have the same mode."""
    return bool(np.ptp(np.percentile(readings.modes, [1, 99])) < FLAT * task.spread)


def would_leave_nothing(readings: Readings, task: Task) -> bool:
    """Then the slightest dependence, which no test could see, would decide the best behaviour, as with clicks."""
    pays_for_time = task.ends_early and abs(np.median(readings.modes)) > FLAT * task.spread
    return is_flat(readings, task) and not pays_for_time


def pays_at_the_end(readings: Readings) -> bool:
    sizes, ends = np.abs(readings.deviations), readings.ends
    if not 0 < ends.mean() < 0.5:
        return False
    return bool((sizes[ends].mean() - sizes[~ends].mean()) * ends.mean() > _PAYOUTS * np.abs(readings.modes).mean())


def doubt_about_rate(readings: Readings, struck: np.ndarray, task: Task) -> str | None:
    """For a fault that only scales the mean reading, which is harmless if it strikes all transitions as often."""
    if struck.sum() < FEWEST_EVENTS:
        return TOO_FEW
    if would_leave_nothing(readings, task):
        return ONLY_REWARD
    return DEPENDS if depends(readings, [struck], task) else None


def size_classes(values: np.ndarray, spread: float) -> np.ndarray:
    """A number for each value's sign and octave. It grows with the value, and is `SIZES` at zero."""
    octaves = SIZE_EDGES.searchsorted(abs(values) / spread, "right")
    return SIZES + where(values < 0, -octaves, octaves)


def _depend(readings: Readings, struck: np.ndarray, values: np.ndarray, task: Task) -> bool:
    """Whether the transition bears on how often a reading is struck, or on its entry in `values` if it is."""
    # Luck of one size would be hidden by a fault of another, so each size but the least is also tested on its own.
    large = struck & (np.abs(values) > np.abs(values[struck]).mean() / 16) & (np.abs(values) > task.spread / 2)
    classes = np.where(large, size_classes(values, task.spread), -1)
    common = np.flatnonzero(np.bincount(classes[large]) >= FEWEST_EVENTS)
    targets = [struck, np.where(struck, values - values[struck].mean(), 0), *(classes == each for each in common)]
    if not readings.opinion.sharp.all():  # scatter hides the smaller part of any luck among the inliers
        targets.insert(2, readings.deviations)
    return depends(readings, targets, task)


def _forget_the_transition(readings: Readings) -> bool:
    """The signature of replaced readings: they vary, but not with the mode. Luck comes on top of the usual reward."""
    level, values = readings.modes - readings.modes.mean(), readings.values - readings.values.mean()
    if len(np.unique(values)) < len(values) / 2 or not level.any():
        return False
    slope, error = level @ values / (level @ level), values.std() / np.sqrt(level @ level)
    return bool(abs(slope) + 3 * error < 1)


def shifts_the_reward(readings: Readings, struck: np.ndarray, task: Task) -> bool:
    """Whether replacing the `struck` readings by their modes changes the mean by a constant that matters.

    If the reward is constant, a shift passes as long as the usual step keeps its sign.
    """
    removed, usual = np.where(struck, readings.deviations, 0), np.median(readings.modes)
    if not task.ends_early or abs(removed.mean()) <= _SLIGHT * abs(usual):
        return False
    if abs(removed.mean()) < _SHIFT_ERRORS * removed.std() / np.sqrt(len(removed)):
        return False
    if is_flat(readings, task):
        return bool(usual * (usual + removed.mean()) <= 0)
    return not _forget_the_transition(readings.take(struck))


def doubt_about_removing(readings: Readings, struck: np.ndarray, task: Task) -> str | None:
    """Whether the `struck` readings could be luck that some behaviour gets more of.

    A fault either adds something to the reward, or puts something in its place. That must be the same everywhere.
    """
    added, put = readings.deviations, readings.values - np.median(readings.modes)
    if struck.sum() < FEWEST_EVENTS:
        return TOO_FEW
    if struck.sum() < _FEWEST_OF_ONE_SIZE and added[struck].std() < abs(added[struck].mean()) / 4:
        return TOO_FEW
    if would_leave_nothing(readings, task):
        return ONLY_REWARD
    # They may be replaced readings, which scale the mean of every reward alike, payouts included.
    if task.pays_at_the_end and struck.mean() > _TILT:
        return OUTWEIGHS
    likelier_first = sorted([added, put], key=lambda values: values[struck].var())
    if not all(_depend(readings, struck, values, task) for values in likelier_first):
        return None
    # The fit's own errors raise the rate on a few transitions. With a signature, the others are evidence enough.
    reliability = readings.opinion.reliability
    reliable = reliability > _RELIABLE * np.median(reliability)
    if _MOST < reliable[struck].mean() < 1 and _forget_the_transition(readings.take(struck)):
        return DEPENDS if _depend(readings.take(reliable), struck[reliable], put[reliable], task) else None
    return DEPENDS
