"""What MRC has learnt, and one pass of learning it: f, then the comb, then the outlier classifier."""

import copy
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from robust_rllib.errors import require_finite
from robust_rllib.rewards.correctors.mrc.classifier import OutlierClassifier
from robust_rllib.rewards.correctors.mrc.memory import LATEST_ROWS, RECENT_ROWS, Memory
from robust_rllib.rewards.correctors.mrc.misses import misses_of, no_misses
from robust_rllib.rewards.correctors.mrc.network import BATCH_ROWS
from robust_rllib.rewards.correctors.mrc.regressor import Regressor, search
from robust_rllib.rewards.correctors.mrc.residuals import FAR, Comb, ResidualDensity, Residuals, grain_of
from robust_rllib.rewards.correctors.mrc.trees import (
    is_discrete,
    outlier_shares,
    split_outliers,
    split_repeats,
    with_modes,
)
from robust_rllib.rewards.correctors.mrc.units import Units
from robust_rllib.rewards.stats import last_steps_differ
from robust_rllib.rewards.trees import Trees

_STEPS_PER_ROUND, _CLASSIFIER_STEPS_PER_ROUND = 16, 8
_CLASSIFIER_EXTRA_STEPS = 150  # after a search, which may have changed f and so every label
_USUAL_ROWS = 8000
_SPOILT = 0.5  # a rise in the loss that is no jitter


@dataclass
class Model:
    """All that a correction reads."""

    units: Units
    #: f is their sum. Discrete transitions have no network: its error on each would form a peak, and hold it there.
    regressor: Regressor | None
    tree: Trees
    comb: Comb
    classifier: OutlierClassifier
    #: The share of outliers near a transition, where f is nearly flat. Otherwise 0.
    nearby_outliers: Trees
    #: Whether an outlier on an episode's last step is taken for a true reward.
    keeps_ends: bool
    #: Of the recent rows that it was fitted to.
    misses: np.ndarray = field(default_factory=no_misses)

    def predict(self, features: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """f, given the same transitions as they are and in `units`."""
        return self.tree.predict(features) + (self.regressor.predict(inputs) if self.regressor else 0)

    def modes(self, features: np.ndarray) -> np.ndarray:
        return self.units.rewards(self.predict(features, self.units.inputs(features)) + self.comb.centre)

    def get_state(self) -> dict[str, Any]:
        """The keys are the released ones, since users hold such states."""
        return {
            "units": asdict(self.units),
            "regressor": self.regressor and self.regressor.get_state(),
            "tree": asdict(self.tree),
            "comb": asdict(self.comb),
            "gate": self.classifier.get_state(),
            "nearby_misses": asdict(self.nearby_outliers),
            "keeps_ends": self.keeps_ends,
            "misses": self.misses.copy(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], rng: np.random.Generator) -> "Model":
        units, comb = Units(**copy.deepcopy(state["units"])), Comb(**copy.deepcopy(state["comb"]))
        width = len(units.feature_mean)
        regressor = state["regressor"] and Regressor.from_state(state["regressor"], width, rng)
        tree, nearby_outliers = (  # format 1 has neither
            Trees(**copy.deepcopy(state[key])) if key in state else Trees.zero() for key in ("tree", "nearby_misses")
        )
        classifier = OutlierClassifier(width, rng)
        classifier.set_state(state["gate"])
        keeps_ends, misses = state.get("keeps_ends", False), state.get("misses", no_misses()).copy()
        return cls(units, regressor, tree, comb, classifier, nearby_outliers, keeps_ends, misses)


def _is_flat(residuals: Residuals, comb: Comb, but_for: float) -> bool:
    """Whether f takes one value, but for that percentage of the rows at each end."""
    return bool(np.ptp(np.percentile(residuals.modes, [but_for, 100 - but_for])) <= 4 * comb.radius)


def _is_sparse(rewards: np.ndarray, residuals: Residuals, comb: Comb) -> bool:
    """Whether f is flat, at a reading that is mostly 0 or nearly always the same."""
    if not _is_flat(residuals, comb, 0.01) or not residuals.inlier.any():
        return False
    usual = np.median(rewards[residuals.inlier])
    return bool(np.mean(rewards == usual) > (0.5 if usual == 0 else 0.95))


def _witnesses(rewards: np.ndarray, modes: np.ndarray, near_zero: np.ndarray, outliers: np.ndarray) -> np.ndarray:
    """Marks the rows that may vouch for the sensor. `outliers` are the positions of the recent clear ones.

    If most of those are dropouts or sign flips, a small reward would hide its fault. One of exactly 0 has none.
    """
    is_zero, is_mirrored = rewards == 0, np.abs(rewards + modes) < 0.1 * np.abs(rewards - modes)
    can_hide = max(is_zero[outliers].sum(), is_mirrored[outliers].sum()) > 0.7 * len(outliers)
    hides = can_hide and is_zero[near_zero].sum() < near_zero.sum() / 2
    return ~near_zero if hides and near_zero.mean() < 0.95 else np.ones_like(near_zero)


def _with_grain(comb: Comb, predictions: np.ndarray, targets: np.ndarray) -> Comb:
    grain = comb.grain or grain_of(targets, predictions + comb.centre)
    return replace(comb, grain=grain, sharp=True) if grain else comb


@dataclass(frozen=True)
class Trainer:
    """One pass of learning from the memory."""

    memory: Memory
    rounds: int
    #: Whether to fit f from new starts too, and whether to grow its trees anew.
    searches: bool
    regrows: bool
    rng: np.random.Generator

    def _train(self, network: Regressor | None, inputs: np.ndarray, targets: np.ndarray) -> Regressor:
        if network is None or self.searches:
            network = search(network, inputs, targets, self.rng)
        before = copy.deepcopy(network)
        for _ in range(self.rounds):
            network.fit_round(inputs, targets, self.rng.integers(len(targets), size=(_STEPS_PER_ROUND, BATCH_ROWS)))
        # On hundreds of inputs, the steps' own jitter can throw f off a sharp peak.
        some = slice(0, None, len(targets) // LATEST_ROWS + 1)
        after, earlier = (each.loss(inputs[some], targets[some]) for each in (network, before))
        return before if after > earlier + _SPOILT else network

    def fit(self, last: Model | None, units: Units, *, new_classifier: bool = False) -> tuple[Model, float]:
        """The next model, which takes over the networks of the `last`; and its loss on the newest rows."""
        features, rewards, _, ends, _ = self.memory.held()
        inputs, targets = units.inputs(features), units.targets(rewards)
        network = last.regressor if last else None
        if last and network:
            network.absorb(units.change_from(last.units))
        if last and not new_classifier:
            classifier = last.classifier
            classifier.absorb(units.change_from(last.units))
        else:
            classifier = OutlierClassifier(inputs.shape[1], self.rng)
        kept = None if self.searches or self.regrows else last  # whose trees stay

        if is_discrete(features):
            network, tree = None, with_modes(split_repeats(features, targets), features, targets)
            predictions = tree.predict(features)
            density = ResidualDensity.annealed(targets - predictions)
            comb = Comb.of(density, predictions, targets - predictions)
        else:
            network = self._train(network, inputs, targets)
            predictions = network.predict(inputs)
            require_finite("reward critic loss", predictions)
            density = ResidualDensity(targets - predictions, network.bandwidth)
            comb = _with_grain(Comb.of(density, predictions, targets - predictions), predictions, targets)
            smooth = comb.locate(predictions, targets)
            tree = kept.tree if kept and kept.regressor else split_outliers(features, inputs, ~smooth.inlier)
            tree = with_modes(tree, features, smooth.deviations, smooth.inlier)
            predictions = predictions + tree.predict(features)
            # Where one stair holds most rows the network stays flat, and only the tree reaches the others.
            comb = _with_grain(comb, predictions, targets)

        residuals, recent = comb.locate(predictions, targets), self.memory.latest(RECENT_ROWS)
        modes, outlier = units.rewards(residuals.modes), ~residuals.inlier
        near_zero = np.abs(modes) / units.reward_scale < FAR * comb.radius
        witnesses = _witnesses(rewards, modes, near_zero, recent[residuals.clear_outlier[recent]])
        steps = self.rounds * _CLASSIFIER_STEPS_PER_ROUND + self.searches * _CLASSIFIER_EXTRA_STEPS
        classifier.fit(inputs, residuals, steps, self.rng, witnesses, sparse=_is_sparse(rewards, residuals, comb))
        forest = Trees.zero()
        # Rare outliers are then all there is to learn from, which is worth a forest's time.
        if network and classifier.noise_rate and _is_flat(residuals, comb, 5):
            forest = kept.nearby_outliers if kept else forest
            forest = forest if forest.values.any() else outlier_shares(features, inputs, outlier)
        loss = density.losses((targets - predictions)[self.memory.latest(LATEST_ROWS)]).mean()
        keeps_ends, misses = last_steps_differ(outlier, ends), misses_of(residuals.take(recent[-_USUAL_ROWS:]))
        return Model(units, network, tree, comb, classifier, forest, keeps_ends, misses), float(loss)
