"""Whether taking something out of the readings could alter which behaviour is best.

It cannot if the mean reading is a rising straight line in the corrected reward. If episodes can end early, that line
must also pass through zero, since a constant on every step pays for going on, or for stopping.
"""

import numpy as np

from robust_rllib.rewards.faults.dependence import (
    FEWEST_EVENTS,
    alike_in,
    chance_allowed,
    depends,
    is_significant,
    scores,
)
from robust_rllib.rewards.faults.detector import Task
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.screening import standardised

TOO_FEW = "they are too few to tell from rare true rewards"
DEPENDS = "they depend on the transition, as luck does"
ONLY_REWARD = "nothing else in the reward varies, so they may be all that there is to learn"
SHIFTS = "episodes can end early, so removing them would change what it is worth to go on"
FLAT = 0.05  # spreads


def is_flat(readings: Readings, task: Task) -> bool:
    """Whether nearly all transitions have the same mode."""
    return bool(np.ptp(np.percentile(readings.modes, [1, 99])) < FLAT * task.spread)


def would_leave_nothing(readings: Readings, task: Task) -> bool:
    """Then the slightest dependence, which no test could see, would decide the best behaviour, as with clicks."""
    pays_for_time = task.ends_early and abs(np.median(readings.modes)) > FLAT * task.spread
    return is_flat(readings, task) and not pays_for_time


def doubt_about_rate(readings: Readings, struck: np.ndarray, task: Task) -> str | None:
    """For a fault that only scales the mean reading, which is harmless if it strikes all transitions as often."""
    if struck.sum() < FEWEST_EVENTS:
        return TOO_FEW
    if would_leave_nothing(readings, task):
        return ONLY_REWARD
    features = np.column_stack([readings.features, readings.modes])
    return DEPENDS if depends(features, [struck], struck.sum()) else None


def _bends_the_reward(modes: np.ndarray, removed: np.ndarray, share: float, chance: float) -> bool:
    """Whether the mean of what is removed follows the mode otherwise than if that `share` were lost or mirrored."""
    level = modes - modes.mean()
    slope = np.clip(level @ removed / (level @ level), max(-2 * share, -0.9), 0)
    rest = removed - slope * level
    powers = standardised(level[:, None]).astype(float) ** np.arange(4)
    return is_significant(scores(np.linalg.qr(powers)[0][:, 1:], (rest - rest.mean())[:, None]), chance)


def _forget_the_transition(readings: Readings) -> bool:
    """The signature of replaced readings: they vary, but not with the mode. Luck comes on top of the usual reward."""
    level, values = readings.modes - readings.modes.mean(), readings.values - readings.values.mean()
    if len(np.unique(values)) < len(values) / 2:
        return False
    slope, error = level @ values / (level @ level), values.std() / np.sqrt(level @ level)
    return bool(abs(slope) + 3 * error < 1)


def shifts_the_reward(readings: Readings, removed: np.ndarray, task: Task) -> bool:
    """Whether the mean of what is removed is a constant that matters."""
    mean, usual = removed.mean(), np.median(readings.modes)
    if not task.ends_early or not is_significant(mean / removed.std() * np.sqrt(len(removed)), chance_allowed(100)):
        return False
    return not (is_flat(readings, task) and usual * (usual + mean) > 0)  # a constant reward is only scaled


def doubt_about_removing(readings: Readings, struck: np.ndarray, task: Task) -> str | None:
    """Why the `struck` readings must not be replaced by their modes, if they must not."""
    if (events := int(struck.sum())) < FEWEST_EVENTS:
        return TOO_FEW
    if would_leave_nothing(readings, task):
        return ONLY_REWARD
    removed, flat = np.where(struck, readings.deviations, 0), is_flat(readings, task)
    if not flat and _bends_the_reward(readings.modes, removed, struck.mean(), chance_allowed(events) / 2):
        return DEPENDS
    # A replaced reading's error goes with the mode, so only rows whose modes are alike are compared.
    groups = None if flat else alike_in(readings.modes)
    # A few huge readings would hide a dependence of all the others, so a tamer measure is tried too.
    tame = np.arcsinh(removed / task.spread)
    if depends(readings.features, [np.abs(tame), tame, removed], events, groups):
        return DEPENDS
    if shifts_the_reward(readings, removed, task) and (flat or not _forget_the_transition(readings.take(struck))):
        return SHIFTS
    return None
