"""A sensor that reads zero."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS
from robust_rllib.rewards.faults.detector import Detector, Evidence, Kind, Task
from robust_rllib.rewards.faults.harmless import doubt_about_rate
from robust_rllib.rewards.faults.readings import Readings


class Dropouts(Detector):
    """Zeros that strike all transitions as often. A lost sale is a zero too, but its chance depends on the price."""

    kind, name = Kind.DROPOUT, "dropouts"
    looks = "Exactly zero, where the reward is not"

    def examine(self, readings: Readings, task: Task) -> Iterator[Evidence]:
        is_sparse = np.mean(readings.values == 0) > 0.5
        if self.shows(readings, {}).sum() < (FEWEST_EVENTS if is_sparse else 1):
            return
        if is_sparse:
            yield Evidence("most readings are zero, so the others may be successes that come by chance")
            return
        # Dropouts may come in bursts, of which only the first is news.
        witnesses = readings.take(_is_clear_of_zero(readings) & (readings.previous != 0))
        # Zeros that the fit foresees are left. They may be true, or may be dropouts where the fit is poor.
        doubt = doubt_about_rate(witnesses, self.shows(witnesses, {}), task)
        all_zeros_pass = doubt and doubt_about_rate(witnesses, witnesses.values == 0, task) is None
        yield Evidence(None if all_zeros_pass else doubt)

    def shows(self, readings: Readings, marks: dict[str, Any]) -> np.ndarray:
        return (readings.values == 0) & _is_clear_of_zero(readings) & ~readings.opinion.foreseen


def _is_clear_of_zero(readings: Readings) -> np.ndarray:
    """Under scatter no reading is exactly zero by chance, however small its mode."""
    return ~readings.opinion.sharp | (np.abs(readings.modes) > readings.opinion.radius)
