"""What trusted rewards add: the share of wrong readings, `auto`'s choice of a method, and a measure of the error."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binomtest

from robust_rllib.audit.analysis.faults import SUSPECT, Faults, soft_step
from robust_rllib.audit.logs.features import LoggedSteps
from robust_rllib.rewards.checks.sample import FEWEST_ROWS, MAX_ROWS
from robust_rllib.rewards.checks.selection import MODE, MRC, Method, Starts, choose
from robust_rllib.rewards.checks.true_return import LEVEL, Interval, Tally, estimate_mean, tallies
from robust_rllib.rewards.faults.detector import Kind
from robust_rllib.rewards.faults.noise import WILD
from robust_rllib.spec.seeding import stream

FEWEST_MEASURED = 20
_TYPED_ROUNDING = 0.01  # spreads: people type a reward with few digits
_FOLDS, _FEWEST_CHECKS = 4, 5
_UNCHANGED = 0.001  # spreads: a correction this close to its reading leaves it as it was
_TOLERANCE = 0.1  # spreads: a larger error makes a row suspect


@dataclass(frozen=True)
class Checks:
    """What the checked rows show by themselves, whatever the detectors found.

    A reading is wrong if it is missing, or further than `tolerance` from its true reward.
    """

    tolerance: float
    random_rows: int
    random_wrong: int
    #: Chosen as suspect, or in a way that is not known.
    other_rows: int
    other_wrong: int
    #: Of the whole log's readings. None without enough random rows.
    wrong_share: Interval | None

    @classmethod
    def of(cls, readings: np.ndarray, trusted: np.ndarray, drawn: np.ndarray, spread: float) -> "Checks":
        """`drawn` are the rows that were drawn at random, among which a few may not have been checked."""
        tolerance, checked = _TYPED_ROUNDING * spread, ~np.isnan(trusted)
        wrong = checked & ~(np.abs(readings - trusted) <= tolerance)
        rows, found, share = int(checked[drawn].sum()), int(wrong[drawn].sum()), None
        if rows >= FEWEST_MEASURED:
            # Clopper and Pearson's interval. A row may be skipped for a reason, so each end assumes the worst of it.
            low = binomtest(found, len(drawn)).proportion_ci(LEVEL).low
            high = binomtest(found + len(drawn) - rows, len(drawn)).proportion_ci(LEVEL).high
            share = Interval(found / rows, float(low), float(high))
        return cls(tolerance, rows, found, int(checked.sum()) - rows, int(wrong.sum()) - found, share)


def are_on_last_rows(trusted: np.ndarray, ends: np.ndarray) -> bool:
    """Whether too few trusted rewards are on other rows to learn of those. A last reward is often unlike the rest."""
    last = ends[~np.isnan(trusted)]
    return bool(np.sum(~last) < min(FEWEST_ROWS, last.sum()) and not ends.all())


@dataclass(frozen=True)
class MeasuredError:
    """Mean absolute errors over the whole log, estimated from a random sample of its rows."""

    sample_rows: int
    #: None if too few of the sample have a reading.
    logged: Interval | None
    corrected: Interval


@dataclass(frozen=True)
class TrustedRewards:
    """Corrects a log with its `trusted` rewards, which are NaN in the rows that have none."""

    readings: np.ndarray
    #: As found without trusted rewards.
    faults: Faults
    trusted: np.ndarray
    seed: int

    @property
    def steps(self) -> LoggedSteps:
        return self.faults.expectation.steps

    @property
    def reach(self) -> np.ndarray:
        """The rows that the trusted ones can speak for."""
        return self.steps.ends | (not are_on_last_rows(self.trusted, self.steps.ends))

    def _rows(self, rows: np.ndarray, features: np.ndarray) -> Starts:
        faults = self.faults
        repaired = np.where(np.isnan(faults.corrected[rows]), faults.modes[rows], faults.corrected[rows])
        return Starts.of(faults.expectation.of_rows(rows, features), repaired, rows.astype(float))

    def _learn(self, known: np.ndarray, wanted: np.ndarray) -> tuple[Method | None, np.ndarray]:
        """The method that the `known` rows choose, and its rewards for the `wanted` ones."""
        known, untrusted = known[self.steps.complete[known]], self.faults.corrected[wanted]
        if len(known) < FEWEST_ROWS:
            return None, untrusted
        known = np.sort(stream(self.seed, "trusted rows").permutation(known)[:MAX_ROWS])
        checked, true = self._rows(known, self.steps.features(known)), self.trusted[known]
        method = choose(checked, true, self.seed, None)
        rewards = np.concatenate([method(self._rows(*piece), checked, true) for piece in self.steps.pieces(wanted)])
        if method.forest or method.start in (MRC, MODE):  # they read the inputs
            rewards = np.where(self.steps.complete[wanted], rewards, untrusted)
        return method, np.where(np.isnan(untrusted) | ~self.reach[wanted], untrusted, rewards)

    def improved(self) -> tuple[Method | None, Faults]:
        faults, is_known = self.faults, ~np.isnan(self.trusted)
        method, corrected = self._learn(np.flatnonzero(is_known), np.arange(len(self.steps)))
        corrected = np.where(is_known, self.trusted, corrected)
        kinds, suspicion, read = faults.kinds.copy(), faults.suspicion.copy(), ~np.isnan(self.readings)
        tolerance = max(_TOLERANCE * faults.spread, 3 * faults.scatter * (kinds == Kind.NOISE).any())
        wrongness = soft_step((corrected - self.readings) / tolerance)
        in_time = bool(method and method.window)
        kinds[(wrongness > SUSPECT) & np.isin(kinds, (Kind.SOUND, Kind.NOISE))] = Kind.DRIFT if in_time else Kind.OTHER
        kinds[(wrongness > SUSPECT) & is_known & (kinds == Kind.ODD)] = Kind.SPIKE
        suspicion[read] = np.maximum(suspicion, wrongness)[read]
        # A row is cleared if it was checked or its correction was undone; drift, if checks along it found none.
        cleared = (is_known | (faults.corrected != self.readings)) & (
            np.abs(corrected - self.readings) <= _UNCHANGED * faults.spread
        )
        if (noisy := is_known & (kinds == Kind.NOISE)).any() and cleared[noisy].mean() < 0.5:
            cleared &= kinds != Kind.NOISE  # those few were right by chance
        checks = wrongness[is_known & (faults.kinds == Kind.DRIFT)]
        if in_time or (len(checks) >= _FEWEST_CHECKS and np.median(checks) < SUSPECT):
            cleared |= (kinds == Kind.DRIFT) & (wrongness <= SUSPECT)
        cleared &= self.reach | is_known
        wild = cleared & ~is_known & (np.abs(self.readings - faults.modes) > WILD * faults.spread)
        kinds[wild], cleared = Kind.ODD, cleared & ~wild
        kinds[cleared], suspicion[cleared] = Kind.SOUND, np.where(is_known, 0, SUSPECT * suspicion)[cleared]
        return method, replace(faults, kinds=kinds, suspicion=suspicion, corrected=corrected)

    def measured(self, sample: np.ndarray, logged: np.ndarray, improved: np.ndarray) -> MeasuredError | None:
        """Each row of the `sample` is corrected by a method that was chosen and fitted without it.

        `improved` are the rewards that all the trusted rows led to.
        """
        sample = sample[~np.isnan(self.faults.corrected[sample])]
        if len(sample) < FEWEST_MEASURED:
            return None
        known, guesses = np.flatnonzero(~np.isnan(self.trusted)), improved.copy()
        for fold in range(_FOLDS):
            held = sample[fold::_FOLDS]
            guesses[held] = self._learn(np.setdiff1d(known, held), held)[1]
        true = np.full(len(guesses), np.nan)
        true[sample] = self.trusted[sample]
        span = float(np.ptp(np.append(guesses[~np.isnan(guesses)], self.trusted[known])))
        corrected = _mean_size(np.where(np.isnan(guesses), np.nan, 0), np.abs(guesses - true), span)
        assert corrected
        # What the detectors changed is known for every row without the sample, which tells how far that is off.
        untrusted = self.faults.corrected
        changes = np.abs(logged - untrusted)
        span = float(np.ptp(np.append(untrusted[~np.isnan(untrusted)], self.trusted[known])))
        return MeasuredError(len(sample), _mean_size(changes, np.abs(logged - true), span), corrected)


def _mean_size(guesses: np.ndarray, checked: np.ndarray, span: float) -> Interval | None:
    """Over the rows that have a guess."""
    rows = ~np.isnan(guesses)
    tally = Tally(*tallies(guesses[rows], guesses[rows], checked[rows], 0).sum(0))
    if tally.trusted < FEWEST_MEASURED:
        return None
    return Interval(*(max(0.0, float(each)) for each in estimate_mean(tally, tally.steps, span)))
