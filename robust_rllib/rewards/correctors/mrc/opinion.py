"""What a model makes of some readings."""

from functools import cached_property

import numpy as np

from robust_rllib.rewards.correctors.mrc.classifier import Verdicts
from robust_rllib.rewards.correctors.mrc.model import Model
from robust_rllib.rewards.correctors.mrc.residuals import Residuals
from robust_rllib.rewards.rowwise import for_each, is_nan, some, where


class LazyOpinion:
    """Has the fields of an `Opinion`, of a batch or of a lone row, and computes each when it is read.

    Most steps need few of them. A reading that is not zero is no dropout whatever f says, and an inlier needs no
    classifier.
    """

    def __init__(self, model: Model, features: np.ndarray, rewards: np.ndarray, ends: np.ndarray) -> None:
        self._model, self._features, self._rewards, self._ends = model, features, rewards, ends
        self.missing = is_nan(rewards)
        self._read = ~self.missing

    @cached_property
    def residuals(self) -> Residuals:
        model = self._model
        self._inputs = model.units.inputs(self._features)
        targets = model.units.targets(where(self.missing, 0, self._rewards))
        return model.comb.locate(model.predict(self._features, self._inputs), targets)

    @cached_property
    def _verdicts(self) -> Verdicts:
        residuals, model = self.residuals, self._model
        nearby_outliers = model.nearby_outliers.predict_for(self._outlier, self._features)
        return model.classifier.judge(self._inputs, residuals, nearby_outliers)

    @property
    def modes(self) -> np.ndarray:
        return self._model.units.rewards(self.residuals.modes)

    @property
    def inlier(self) -> np.ndarray:
        return self.residuals.inlier & self._read

    @property
    def _outlier(self) -> np.ndarray:
        return self._read ^ self.inlier

    @property
    def foreseen(self) -> np.ndarray:
        outlier = self._outlier
        return outlier & self._verdicts.foreseen if some(outlier) else outlier

    @property
    def is_signal(self) -> np.ndarray:
        if not some(outlier := self._outlier):
            return outlier
        is_signal = self._verdicts.is_signal
        return outlier & (is_signal | self._ends if self._model.keeps_ends else is_signal)

    @property
    def reliability(self) -> np.ndarray:
        return self._verdicts.reliability

    @property
    def tooth(self) -> np.ndarray:
        return where(self.residuals.on_tooth, self._model.units.reward_scale * self.residuals.tooth, 0.0)

    @property
    def radius(self) -> np.ndarray:
        comb = self._model.comb
        return for_each(self._rewards, np.float64(self._model.units.reward_scale * max(comb.radius, comb.grain)))

    @property
    def sharp(self) -> np.ndarray:
        return for_each(self._rewards, np.bool_(self._model.comb.sharp))

    @property
    def corrected(self) -> np.ndarray:
        """A NaN reward takes its mode, plus the mean of any true reward that the mode leaves out."""
        residuals, model, modes = self.residuals, self._model, self.modes
        keeps_detail = residuals.on_tooth & self.sharp & self._read
        corrected = where(self.is_signal, self._rewards, where(keeps_detail, self._rewards - self.tooth, modes))
        if not some(self.missing):
            return corrected
        signal = model.units.reward_scale * model.classifier.expected_signal(self._inputs, residuals.modes)
        return where(self.missing, modes + signal, corrected)
