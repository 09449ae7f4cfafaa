"""One pass of MRC's learning: f, then the comb, then the gate."""

from dataclasses import dataclass, replace

import numpy as np

from robust_rllib.errors import require_finite
from robust_rllib.rewards.correctors.mrc.comb import FAR, Comb, Reading, grain_of
from robust_rllib.rewards.correctors.mrc.density import ResidualDensity
from robust_rllib.rewards.correctors.mrc.findings import WRONG_SIGN, ZERO, Findings
from robust_rllib.rewards.correctors.mrc.gate import Gate
from robust_rllib.rewards.correctors.mrc.memory import LATEST_ROWS, RECENT_ROWS, Memory
from robust_rllib.rewards.correctors.mrc.model import Model
from robust_rllib.rewards.correctors.mrc.network import BATCH_ROWS
from robust_rllib.rewards.correctors.mrc.regressor import Regressor
from robust_rllib.rewards.correctors.mrc.search import search
from robust_rllib.rewards.correctors.mrc.steps import is_discrete, miss_shares, split_misses, split_repeats, with_modes
from robust_rllib.rewards.correctors.mrc.units import Units
from robust_rllib.rewards.last_steps import last_steps_differ
from robust_rllib.rewards.trees import Trees

_STEPS_PER_ROUND, _GATE_STEPS_PER_ROUND = 16, 8
_GATE_EXTRA_STEPS = 150  # after a search, which may have changed f and so every label


def _is_flat(reading: Reading, comb: Comb, but_for: float) -> bool:
    """Whether f takes one value, but for that percentage of the rows at each end."""
    return bool(np.ptp(np.percentile(reading.modes, [but_for, 100 - but_for])) <= 4 * comb.radius)


def _is_sparse(rewards: np.ndarray, reading: Reading, comb: Comb) -> bool:
    """Whether f is flat, at a reading that is mostly 0 or nearly always the same."""
    if not _is_flat(reading, comb, 0.01) or not reading.hit.any():
        return False
    usual = np.median(rewards[reading.hit])
    return bool(np.mean(rewards == usual) > (0.5 if usual == 0 else 0.95))


def _can_show(pattern: str, rewards: np.ndarray, near_zero: np.ndarray) -> np.ndarray:
    """The rows that may vouch for the sensor. A small reward hides a dropout or a flip; one of exactly 0 has none."""
    hides = pattern in (ZERO, WRONG_SIGN) and np.sum(rewards[near_zero] == 0) < near_zero.sum() / 2
    return ~near_zero if hides and near_zero.mean() < 0.95 else np.ones_like(near_zero)


@dataclass(frozen=True)
class Lesson:
    memory: Memory
    rounds: int
    #: Whether to fit f from new starts too, and whether to grow its tree anew.
    searches: bool
    regrows: bool
    rng: np.random.Generator
    device: str

    def _train(self, network: Regressor | None, inputs: np.ndarray, targets: np.ndarray) -> Regressor:
        if network is None or self.searches:
            network = search(network, inputs, targets, self.rng, self.device)
        for _ in range(self.rounds):
            network.fit_round(inputs, targets, self.rng.integers(len(targets), size=(_STEPS_PER_ROUND, BATCH_ROWS)))
        return network

    def teach(self, last: Model | None, units: Units, *, new_gate: bool = False) -> tuple[Model, float]:
        """The next model, which takes over the networks of the `last`; and its loss on the newest rows."""
        memory = self.memory
        features, rewards, _, ends, _ = memory.held()
        inputs, targets = units.inputs(features), units.targets(rewards)
        network = None
        gate = Gate(inputs.shape[1], self.rng, self.device) if last is None or new_gate else last.gate
        if last:
            change, network = units.change_from(last.units), last.regressor
            if gate is last.gate:
                gate.absorb(change)
            if network:
                network.absorb(change)

        if is_discrete(features):
            network, tree = None, with_modes(split_repeats(features, targets), features, targets)
            predictions = tree.predict(features)
            density = ResidualDensity.annealed(targets - predictions)
            comb = Comb.of(density, predictions, targets - predictions)
        else:
            kept_tree = last.tree if last and network and not (self.searches or self.regrows) else None
            network = self._train(network, inputs, targets)
            predictions = network.predict(inputs)
            require_finite("reward critic loss", predictions)
            density = ResidualDensity(targets - predictions, network.bandwidth)
            comb = Comb.of(density, predictions, targets - predictions)
            if grain := grain_of(targets, predictions + comb.centre):
                comb = replace(comb, grain=grain, sharp=True)
            smooth = comb.read(predictions, targets)
            tree = kept_tree or split_misses(features, inputs, ~smooth.hit)
            tree = with_modes(tree, features, smooth.deviations, smooth.hit)
            predictions = predictions + tree.predict(features)
            # Where one stair holds most rows the network stays flat, and only the tree reaches the others.
            if not grain and (grain := grain_of(targets, predictions + comb.centre)):
                comb = replace(comb, grain=grain, sharp=True)

        reading = comb.read(predictions, targets)
        modes = units.rewards(reading.modes)
        findings = Findings.of(rewards, modes, reading, memory.latest(RECENT_ROWS))
        witnesses = _can_show(findings.pattern, rewards, np.abs(modes) / units.reward_scale < FAR * comb.radius)
        gate_steps = self.rounds * _GATE_STEPS_PER_ROUND + self.searches * _GATE_EXTRA_STEPS
        gate.fit(inputs, reading, gate_steps, self.rng, witnesses, sparse=_is_sparse(rewards, reading, comb))
        nearby_misses = Trees.zero()
        # Rare misses are then all there is to learn from, which is worth a forest's time.
        if network and gate.noise_rate and _is_flat(reading, comb, 5):
            kept = last and last.nearby_misses.values.any() and not (self.searches or self.regrows)
            nearby_misses = last.nearby_misses if last and kept else miss_shares(features, inputs, ~reading.hit)
        loss = density.losses((targets - predictions)[memory.latest(LATEST_ROWS)]).mean()
        keeps_ends = last_steps_differ(~reading.hit, ends)
        return Model(units, network, tree, comb, gate, findings, nearby_misses, keeps_ends), float(loss)
