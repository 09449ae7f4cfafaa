"""Runs every detector, and repairs the readings by what they found."""

import copy
import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robust_rllib.rewards.faults.confusion import Confusion
from robust_rllib.rewards.faults.dependence import FEWEST_EVENTS, forest_of
from robust_rllib.rewards.faults.detector import Detector, Kind, Task
from robust_rllib.rewards.faults.harmless import DEPENDS, pays_at_the_end
from robust_rllib.rewards.faults.noise import Scatter, Spikes
from robust_rllib.rewards.faults.readings import Readings
from robust_rllib.rewards.faults.sensor_faults import Drift, Dropouts, Flips, Markers, Stuck
from robust_rllib.rewards.rowwise import clip, some, where
from robust_rllib.rewards.stats import last_steps_differ
from robust_rllib.rewards.trees import Trees

_LUCK_THAT_MATTERS = 0.05  # spreads
_OUTSIDE = 0.002  # of the inliers, on each side of the usual range
#: In the order in which they claim readings: the most particular signature first.
DETECTORS: dict[Kind, Detector] = {
    each.kind: each for each in (Markers(), Stuck(), Dropouts(), Confusion(), Flips(), Drift(), Spikes(), Scatter())
}


@dataclass(frozen=True)
class Filling:
    """What to put in place of a faulty reading: the mean reward of its transition.

    That is the mode, plus the mean of the true rewards that it leaves out, so that filling does not water luck down.
    """

    luck: Trees = dataclasses.field(default_factory=Trees.zero)
    luck_on_last_steps: float = 0
    #: The range of the usual rewards. Where the fit is unreliable it can be wild, and is held within this.
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of(cls, readings: Readings, kept: np.ndarray, spread: float) -> "Filling":
        """`kept` are the deviations that stay in the rewards."""
        ends, inlier, filling = readings.ends, readings.opinion.inlier, cls()
        if inlier.any():
            low, high = np.quantile(readings.values[inlier], [_OUTSIDE, 1 - _OUTSIDE]).tolist()
            filling = cls(bounds=(low, high))
            kept = np.where(inlier | (filling._modes(readings) == readings.modes), kept, 0)
        if ends.any():
            filling = dataclasses.replace(filling, luck_on_last_steps=float(kept[ends].mean()))
        if ends.all() or np.abs(kept[~ends]).mean() < _LUCK_THAT_MATTERS * spread:
            return filling
        forest, columns = forest_of(readings.features[~ends], kept[~ends, None])
        return dataclasses.replace(filling, luck=Trees.of(*forest.estimators_, columns=columns))

    def _modes(self, readings: Readings) -> np.ndarray:
        modes = readings.modes
        held = clip(modes, *self.bounds)
        return where(readings.unreliable, held, modes) if some(held != modes) else modes

    def __call__(self, readings: Readings) -> np.ndarray:
        luck = where(readings.ends, self.luck_on_last_steps, self.luck.mean(readings.features))
        return self._modes(readings) + luck


@dataclass(frozen=True)
class Finding:
    kind: Kind
    #: The share of the examined readings that look like this fault.
    share: float
    #: As in `Evidence`.
    doubt: str | None
    marks: dict[str, Any]
    #: Whether an episode's last reading is left all the same, as it may be a payout or a penalty.
    spares_ends: bool

    @property
    def detector(self) -> Detector:
        return DETECTORS[self.kind]

    @property
    def advice(self) -> str:
        """Why it is left, and what would settle that."""
        name, checks = self.detector.name, self.detector.checks
        return f"What looks like {name} is left alone, since {self.doubt}. To settle it, check {checks}."


class Repair(NamedTuple):
    """An entry for each row."""

    rewards: np.ndarray
    #: The fault that the reading looks like.
    kinds: np.ndarray
    #: Whether it was taken for that fault, and replaced.
    repaired: np.ndarray


def _without_last_steps(readings: Readings) -> Readings:
    """Those often pay differently, so they are judged apart, unless there are few others."""
    return readings.take(~readings.ends) if 2 * readings.ends.sum() < len(readings) else readings


@dataclass(frozen=True)
class Findings:
    found: tuple[Finding, ...] = ()
    filling: Filling = dataclasses.field(default_factory=Filling)

    @classmethod
    def of(cls, readings: Readings, task: Task, kinds: Iterable[Kind] = tuple(DETECTORS)) -> "Findings":
        readings, found = readings.take(~readings.opinion.missing), []
        unclaimed, task = readings, dataclasses.replace(task, pays_at_the_end=pays_at_the_end(readings))
        examined = _without_last_steps(unclaimed)
        for detector in map(DETECTORS.__getitem__, kinds):
            if len(examined) < FEWEST_EVENTS:
                break
            for evidence in detector.examine(examined, task):
                shown = detector.shows(unclaimed, evidence.marks)
                symptoms = detector.symptoms(unclaimed, evidence.marks)
                spares_ends = any(last_steps_differ(each, unclaimed.ends) for each in symptoms)
                found.append(
                    Finding(
                        detector.kind, float(shown.sum() / len(readings)), evidence.doubt, evidence.marks, spares_ends
                    )
                )
                unclaimed = unclaimed.without_outliers(shown) if evidence.doubt else unclaimed.take(~shown)
                examined = _without_last_steps(unclaimed)
                task = dataclasses.replace(task, has_luck=task.has_luck or evidence.doubt == DEPENDS)
        repair = cls(tuple(found)).repair(readings)
        kept = np.where(readings.opinion.inlier | (repair.kinds == Kind.DRIFT), 0, readings.deviations)
        sound = ~repair.repaired | (repair.kinds == Kind.NOISE)
        return cls(tuple(found), Filling.of(readings.take(sound), kept[sound], task.spread))

    @property
    def summary(self) -> str:
        """A sentence for each kind of fault that was found or is suspected. It is empty if none is."""
        certain = {each.kind for each in self.faults}
        return " ".join(
            f"The corrector {'found' if kind in certain else 'suspects'} {detector.name}: {detector.looks}."
            for kind, detector in DETECTORS.items()
            if any(each.kind == kind for each in self.found)
        )

    @property
    def faults(self) -> list[Finding]:
        """Those that are repaired."""
        return [each for each in self.found if each.doubt is None]

    @property
    def doubts(self) -> list[Finding]:
        """One for each kind that is left, with the whole share that is, and the most common reason."""
        left = [each for each in self.found if each.doubt]
        kinds = [[each for each in left if each.kind == kind] for kind in DETECTORS]
        return [
            dataclasses.replace(max(alike, key=lambda each: each.share), share=sum(each.share for each in alike))
            for alike in kinds
            if alike
        ]

    def repairs_as(self, other: "Findings") -> bool:
        """Whether both repair the same kinds of fault."""
        return {each.kind for each in self.faults} == {each.kind for each in other.faults}

    def repair(self, readings: Readings) -> Repair:
        claimed = repaired = readings.opinion.missing
        kinds = where(repaired, int(Kind.MISSING), int(Kind.SOUND))
        rewards, expected = readings.values * np.float64(1), None
        if some(repaired):
            expected = self.filling(readings)
            rewards = where(repaired, expected, rewards)
        for finding in self.found:
            shown = finding.detector.shows(readings, finding.marks)
            if not (some(shown) and some(shown := shown & ~claimed)):
                continue
            kinds, claimed = where(shown, int(finding.kind), kinds), claimed | shown
            if finding.doubt is None:
                shown = shown & ~readings.ends if finding.spares_ends else shown
                expected = self.filling(readings) if expected is None else expected
                rewards = where(shown, finding.detector.repaired(readings, finding.marks, expected), rewards)
                repaired = repaired | shown
        return Repair(rewards, kinds, repaired)

    def get_state(self) -> dict[str, Any]:
        found = [dataclasses.asdict(each) | {"kind": each.kind.name} for each in self.found]
        return {"found": found, "filling": dataclasses.asdict(self.filling)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Findings":
        found, filling = copy.deepcopy((state["found"], state["filling"]))
        return cls(
            tuple(Finding(**each | {"kind": Kind[each["kind"]]}) for each in found),
            Filling(**filling | {"luck": Trees(**filling["luck"])}),
        )
