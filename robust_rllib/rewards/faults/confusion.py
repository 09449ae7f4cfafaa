"""A reading that is put in the wrong one of several equal bins, as in the reward-critic paper."""

from typing import Any

import numpy as np

from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS, chance_allowed, depends, is_significant
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import DEPENDS, doubt_about_removing
from robust_rllib.rewards.faults.readings import Readings

_MOST_BINS, _PHASES = 20, 64
_REGULAR = 0.7  # the mean cosine of the offsets' phases, which is 1 if all are whole steps


def _step_of(readings: Readings) -> float | None:
    """The step of which most misses are whole multiples, if they take several such."""
    teeth = readings.opinion.tooth[readings.opinion.tooth != 0]
    offsets = readings.deviations[readings.opinion.tooth != 0]
    if len(teeth) < max(FEWEST_EVENTS, np.sum(~readings.opinion.hit) / 2):
        return None
    values, counts = np.unique(teeth, return_counts=True)
    steps = abs(values[counts.argmax()]) / np.arange(1, _MOST_BINS)
    regularity = np.cos(2 * np.pi * offsets[:: len(offsets) // 2000 + 1] / steps[:, None]).mean(1)
    wholes = np.rint(offsets / steps[regularity.argmax()])
    if regularity.max() < _REGULAR or np.unique(wholes, return_counts=True)[1].max() > 0.9 * len(wholes):
        return None
    return float(wholes @ offsets / (wholes @ wholes))


def _places(modes: np.ndarray, wholes: np.ndarray, step: float) -> np.ndarray:
    """Each mode in steps, from an edge such that the bins account best for the offsets."""

    def explained(places: np.ndarray) -> float:
        bins = places.astype(int)
        return float(np.sum(np.bincount(bins, wholes) ** 2 / np.maximum(np.bincount(bins), 1)))

    lowest = (modes - modes.min()) / step
    return max((lowest + phase for phase in np.arange(_PHASES) / _PHASES), key=explained)


def _jumps_at_an_edge(places: np.ndarray, wholes: np.ndarray) -> bool:
    edges, jumps = np.rint(places), [0.0]
    near = np.abs(places - edges) < 1 / 8
    for edge in np.unique(edges[near]):
        below, above = (wholes[near & (edges == edge) & side] for side in (places < edge, places >= edge))
        if min(len(below), len(above)) >= FEWEST_EVENTS:
            jumps.append((above.mean() - below.mean()) / wholes.std() / np.sqrt(1 / len(below) + 1 / len(above)))
    return is_significant(np.array(jumps), chance_allowed(len(wholes)))


class Confusion(Detector):
    """The signature is an offset by whole steps, whose chances change only at edges that are one step apart.

    A count of sales also moves in whole steps, but its chances change smoothly, and with the transition.
    """

    kind, name = Kind.CONFUSION, "confused bins"
    looks = "Off by a whole number of equal steps"

    def examine(self, readings: Readings, task: Task) -> Evidence | None:
        if (step := _step_of(readings)) is None:
            return None
        marks = {"step": step}
        struck = self.shows(readings, marks)
        wholes = np.where(struck, np.rint(readings.deviations / step), 0)
        places = _places(readings.modes, wholes, step)
        if not _jumps_at_an_edge(places, wholes):
            return Evidence(doubt_about_removing(readings, struck, task), marks)
        # Close to an edge, the mode's own error may put a row in the wrong bin.
        inside = (np.abs(places - np.rint(places)) > 1 / 8) & (readings.opinion.hit | struck)
        features = np.column_stack([readings.features, readings.modes])[inside]
        is_luck = depends(features, [wholes[inside]], struck[inside].sum(), places[inside].astype(int))
        return Evidence(DEPENDS if is_luck else None, marks)

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        steps = readings.deviations / marks["step"]
        wholes = np.rint(steps)
        return ~readings.opinion.foreseen & (wholes != 0) & (np.abs(wholes) < _MOST_BINS)

    def repaired(self, readings: Readings, marks: dict[str, Any], expected: np.ndarray) -> np.ndarray:
        restored = readings.values - marks["step"] * np.rint(readings.deviations / marks["step"])
        return np.where(np.abs(restored - readings.modes) < marks["step"] / 4, restored, expected)
