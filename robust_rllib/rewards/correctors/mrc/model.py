"""What MRC has learnt: all that a correction reads."""

import copy
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from robust_rllib.rewards.correctors.mrc.comb import Comb
from robust_rllib.rewards.correctors.mrc.findings import Findings
from robust_rllib.rewards.correctors.mrc.gate import Gate
from robust_rllib.rewards.correctors.mrc.regressor import Regressor
from robust_rllib.rewards.correctors.mrc.units import Units
from robust_rllib.rewards.diagnosis import Diagnosis
from robust_rllib.rewards.trees import Trees


class Opinion(NamedTuple):
    """One entry per row, in the reward's units."""

    corrected: np.ndarray
    modes: np.ndarray
    #: Whether the reading is off its mode, and was kept as a true reward.
    is_signal: np.ndarray
    missing: np.ndarray
    #: Whether the reading is within `radius` of its mode.
    hit: np.ndarray
    #: Whether it is off its mode in a way that is usual for just such transitions, as at a goal.
    foreseen: np.ndarray
    #: The offset of the wrong peak that it lies on, or 0.
    tooth: np.ndarray
    radius: np.ndarray
    #: Whether a hit's distance from its mode is the fit's own error, and not noise.
    sharp: np.ndarray
    #: The chance that such a transition's reading is a hit.
    reliability: np.ndarray

    def take(self, rows: np.ndarray) -> "Opinion":
        return Opinion(*(column[rows] for column in self))

    @classmethod
    def none(cls, rewards: np.ndarray, missing: np.ndarray) -> "Opinion":
        """Of a critic that has learnt nothing, and so takes each of these rewards for its own mode."""
        no, zeros = np.zeros(len(rewards), bool), np.zeros(len(rewards))
        return cls(rewards, rewards, no, missing, ~missing, no, zeros, zeros, ~no, zeros + 1)


@dataclasses.dataclass
class Model:
    units: Units
    #: f is their sum. Discrete transitions have no network: its error on each would form a peak, and hold it there.
    regressor: Regressor | None
    tree: Trees
    comb: Comb
    gate: Gate
    findings: Findings
    #: The share of misses near a transition, where f is nearly flat. Otherwise 0.
    nearby_misses: Trees
    #: Whether a miss on an episode's last step is taken for a true reward.
    keeps_ends: bool

    def _predict(self, features: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self.tree.predict(features) + (self.regressor.predict(inputs) if self.regressor else 0)

    def modes(self, features: np.ndarray) -> np.ndarray:
        return self.units.rewards(self._predict(features, self.units.inputs(features)) + self.comb.centre)

    def opinion(self, features: np.ndarray, rewards: np.ndarray, ends: np.ndarray) -> Opinion:
        """A NaN reward takes its mode, plus the mean of any true reward that the mode leaves out."""
        inputs, missing = self.units.inputs(features), np.isnan(rewards)
        reading = self.comb.read(self._predict(features, inputs), self.units.targets(np.nan_to_num(rewards)))
        is_signal, foreseen, reliability = self.gate.judge(inputs, reading, self.nearby_misses.predict(features))
        is_signal = (is_signal | (ends & ~reading.hit & self.keeps_ends)) & ~missing
        modes = self.units.rewards(reading.modes)
        shifted = rewards - self.units.reward_scale * reading.tooth
        keeps_detail = reading.on_tooth & self.comb.sharp & ~missing
        corrected = np.select([is_signal, keeps_detail], [rewards, shifted], modes)
        if missing.any():
            corrected[missing] += self.units.reward_scale * self.gate.expected_signal(
                inputs[missing], reading.modes[missing]
            )
        scale, each = self.units.reward_scale, np.ones(len(rewards), bool)
        tooth, radius = scale * reading.tooth * reading.on_tooth, scale * max(self.comb.radius, self.comb.grain) * each
        hit, sharp = reading.hit & ~missing, each & self.comb.sharp
        return Opinion(
            corrected, modes, is_signal, missing, hit, foreseen & ~missing, tooth, radius, sharp, reliability
        )

    def diagnosis(self) -> Diagnosis:
        rate, steady = self.gate.noise_rate, not self.comb.sharp
        if self.findings.shifts:
            return Diagnosis("readings that shift over time", "MRC")
        found = ["scatter on every reading"] * steady + [f"readings that {self.findings.pattern}"] * (rate > 0)
        scatter = self.comb.width * self.units.reward_scale if steady else None
        noise = ", and ".join(found) or "no noise on the most predictable transitions"
        return Diagnosis(noise, "MRC", rate or None, scatter)

    def get_state(self) -> dict[str, Any]:
        return {
            "units": dataclasses.asdict(self.units),
            "regressor": self.regressor and self.regressor.get_state(),
            "tree": dataclasses.asdict(self.tree),
            "comb": dataclasses.asdict(self.comb),
            "gate": self.gate.get_state(),
            "findings": dataclasses.asdict(self.findings),
            "nearby_misses": dataclasses.asdict(self.nearby_misses),
            "keeps_ends": self.keeps_ends,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], rng: np.random.Generator, device: str) -> "Model":
        units, comb = Units(**copy.deepcopy(state["units"])), Comb(**copy.deepcopy(state["comb"]))
        width = len(units.feature_mean)
        regressor = state["regressor"] and Regressor.from_state(state["regressor"], width, rng, device)
        tree, nearby_misses = (  # format 1 has neither
            Trees(**copy.deepcopy(state[key])) if key in state else Trees.zero() for key in ("tree", "nearby_misses")
        )
        gate = Gate(width, rng, device)
        gate.set_state(state["gate"])
        found = state.get("findings", {})
        findings = Findings(**{name: found[name] for name in vars(Findings()) if name in found})
        return cls(units, regressor, tree, comb, gate, findings, nearby_misses, state.get("keeps_ends", False))
