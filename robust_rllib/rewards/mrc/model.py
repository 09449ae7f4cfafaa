"""What MRC has learnt: all that a correction reads."""

import copy
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from robust_rllib.rewards.diagnosis import Diagnosis
from robust_rllib.rewards.mrc.comb import Comb
from robust_rllib.rewards.mrc.findings import Findings
from robust_rllib.rewards.mrc.gate import Gate
from robust_rllib.rewards.mrc.regressor import Regressor
from robust_rllib.rewards.mrc.units import Units
from robust_rllib.rewards.trees import Trees


class Opinion(NamedTuple):
    """One entry per row, in the reward's units."""

    corrected: np.ndarray
    modes: np.ndarray
    #: Whether the reading is off its mode, and was kept as a true reward.
    is_signal: np.ndarray
    missing: np.ndarray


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

    def _predict(self, features: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self.tree.predict(features) + (self.regressor.predict(inputs) if self.regressor else 0)

    def modes(self, features: np.ndarray) -> np.ndarray:
        return self.units.rewards(self._predict(features, self.units.inputs(features)) + self.comb.centre)

    def opinion(self, features: np.ndarray, rewards: np.ndarray) -> Opinion:
        """A NaN reward takes its mode, plus the mean of any true reward that the mode leaves out."""
        inputs, missing = self.units.inputs(features), np.isnan(rewards)
        reading = self.comb.read(self._predict(features, inputs), self.units.targets(np.nan_to_num(rewards)))
        is_signal = self.gate.is_signal(inputs, reading, self.nearby_misses.predict(features)) & ~missing
        modes = self.units.rewards(reading.modes)
        shifted = rewards - self.units.reward_scale * reading.tooth
        keeps_detail = reading.on_tooth & self.comb.sharp & ~missing
        corrected = np.select([is_signal, keeps_detail], [rewards, shifted], modes)
        if missing.any():
            corrected[missing] += self.units.reward_scale * self.gate.expected_signal(
                inputs[missing], reading.modes[missing]
            )
        return Opinion(corrected, modes, is_signal, missing)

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
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], rng: np.random.Generator, device: str) -> "Model":
        units, comb = Units(**copy.deepcopy(state["units"])), Comb(**copy.deepcopy(state["comb"]))
        width = len(units.feature_mean)
        regressor = state["regressor"] and Regressor.from_state(state["regressor"], width, rng, device)
        tree, nearby_misses = (  # formats 1 to 4 have neither
            Trees(**copy.deepcopy(state[key])) if key in state else Trees.zero() for key in ("tree", "nearby_misses")
        )
        gate = Gate(width, rng, device)
        gate.set_state(state["gate"])
        return cls(units, regressor, tree, comb, gate, Findings(**state.get("findings", {})), nearby_misses)
