"""The metrics of an iteration. Clean rewards are used only here, and for a trusted sample."""

import copy
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import LR_KEY
from ray.rllib.utils.metrics import NUM_NON_TRAINABLE_PARAMETERS, NUM_TRAINABLE_PARAMETERS
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from robust_rllib.connectors.columns import ENVIRONMENT, TRUSTED, Batch, segment_ends
from robust_rllib.errors import InputError
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.checks import randomness, true_return
from robust_rllib.spec.settings import dotted
from robust_rllib.spec.trial import RewardSettings

NO_GRADIENT = "steps_without_gradient"
CHANGE_THRESHOLD = 0.01  # of the observed rewards' standard deviation
_SUMS = ("clean_return", "observed_return", "corrected_return", "episode_length")
_RLLIBS_METRICS = (LR_KEY, NUM_TRAINABLE_PARAMETERS, NUM_NON_TRAINABLE_PARAMETERS)


class IterationMeans(MetricsLogger):
    """A learner's `self.metrics`. RLlib's moving average would lag by many iterations, and look like another number."""

    def log_value(self, key: Any, value: Any, *, reduce: str | None = None, **others: Any) -> None:
        super().log_value(key, value, reduce=reduce or ("ema" if others.get("ema_coeff") else "mean"), **others)

    def logged(self) -> dict[str, float]:
        """What has been logged since the last call. RLlib gives NaN for the rest."""
        compiled = self.compile()
        named = dotted({**compiled.pop(DEFAULT_MODULE_ID, {}), **compiled})
        own = {name: value for name, value in named.items() if not name.endswith(_RLLIBS_METRICS)}
        for name, value in own.items():
            if np.size(value) != 1:
                raise InputError(f"the learner's metric '{name}' must be one number. Log its mean.")
        return {name: float(value) for name, value in own.items() if not np.isnan(value)}


@dataclass(frozen=True)
class Replayed:
    """The rewards that were sampled from replay, with the number of the step each came from."""

    steps: np.ndarray
    observed: np.ndarray
    corrected: np.ndarray


@dataclass(frozen=True)
class LearnerReport:
    metrics: dict[str, float]
    corrected: np.ndarray  # of the iteration's fresh steps
    replayed: Replayed | None = None
    #: With trusted rewards: each fresh step, in the order of arrival, as corrected before it was learnt from.
    guessed: np.ndarray | None = None


def _whole(tally: np.ndarray) -> np.ndarray:
    return np.array(true_return.Tally(*tally))


class RewardMetrics:
    """Measures rewards and episodes, away from the learner, which must not see the clean rewards.

    Without a perturbation or a true reward, the environment's may itself be noisy, so nothing is called clean.
    """

    def __init__(self, settings: RewardSettings, has_true_reward: bool, replay_capacity: int, smoothing: int) -> None:
        self._settings, self._knows_clean = settings, has_true_reward or bool(settings.perturbation)
        self._open: dict[int, np.ndarray] = {}
        self._replay_capacity = replay_capacity
        self._clean_history = np.zeros(0)  # of the steps that replay can still return, oldest first
        self.env_steps = self.trusted_rewards = self.trusted_differing = 0
        self.trusted_contradict = self._has_missed = False
        #: For each iteration with a random trusted sample: its last step, its episodes, their tally, and the extremes.
        self._tallies: list[tuple[int, int, np.ndarray, tuple[float, ...]]] = []
        #: Where a sample that is declared random has fallen, and how many trusted rewards that covers.
        self._placing, self._placed = np.zeros((2, len(randomness.KINDS))), 0
        self.recent_episodes: deque[np.ndarray] = deque(maxlen=smoothing)

    def record(self, clean: np.ndarray) -> None:
        """Counts an iteration's steps, in the order in which the learner received them."""
        self.env_steps += len(clean)
        if self._replay_capacity and self._knows_clean:
            self._clean_history = np.concatenate([self._clean_history[-self._replay_capacity :], clean])

    def measure(self, fresh: Batch, clean: np.ndarray, report: LearnerReport) -> dict[str, float]:
        """An iteration's metrics, from its steps grouped by environment."""
        readings, corrected = fresh[Columns.REWARDS], report.corrected
        missing = np.isnan(readings)
        observed = np.where(missing, 0, readings)
        least_change = CHANGE_THRESHOLD * (0 if missing.all() else readings[~missing].std())
        per_step = np.stack([clean, observed, corrected, np.ones_like(clean)], 1)
        trusted, guessed = fresh.get(TRUSTED), report.guessed
        if trusted is None or guessed is None or not (self._settings.trusted and self._settings.trusted.is_random):
            metrics, _ = self._episode_metrics(fresh, per_step)
        else:
            if self._settings.trusted.info:  # a rate is random by construction
                ends = fresh[Columns.TERMINATEDS] | fresh[Columns.TRUNCATEDS]
                self._placing = self._placing + randomness.placing(trusted, readings, fresh[Columns.T], ends)
                self._placed += int(np.sum(~np.isnan(trusted)))
            tallies = true_return.tallies(readings, guessed, trusted, least_change)
            metrics, finished = self._episode_metrics(fresh, np.hstack([per_step, tallies]))
            metrics |= self._keep_tally(finished, true_return.extremes(readings, guessed, trusted))
        if trusted is not None:
            self.trusted_rewards += int(np.sum(~np.isnan(trusted)))
            self.trusted_differing += int(np.sum(np.abs(trusted - readings) > least_change))
            self.trusted_contradict |= self._knows_clean and bool(np.any(np.abs(trusted - clean) > least_change))
            metrics["trusted_rewards"] = self.trusted_rewards
        self._has_missed |= bool(missing.any())
        if self._has_missed:
            metrics["missing_share"] = missing.mean()
        if self._settings.corrector:
            change = np.abs(corrected - observed)
            metrics["changed_share"] = np.mean((change > least_change) | missing)
            metrics["estimated_noise"] = 0 if missing.all() else change[~missing].mean()
        if self._knows_clean:
            metrics |= self._range_metrics(clean, corrected)
            if replayed := report.replayed:  # these, not the fresh ones, are the rewards learnt from
                observed, corrected = np.nan_to_num(replayed.observed), replayed.corrected
                clean = self._clean_history[replayed.steps - self.env_steps]
            metrics["observed_error"] = np.abs(observed - clean).mean()
            metrics["reward_error"] = np.abs(corrected - clean).mean()
        else:
            metrics.pop("clean_return", None)
        return {name: float(value) for name, value in metrics.items()}

    def _episode_metrics(self, fresh: Batch, per_step: np.ndarray) -> tuple[dict[str, Any], list[np.ndarray]]:
        """With the sums over each episode that ended."""
        lasts = np.flatnonzero(segment_ends(fresh))
        firsts = np.append(0, lasts[:-1] + 1)
        finished, falls = [], 0
        for first, last, sums in zip(firsts, lasts, np.add.reduceat(per_step, firsts), strict=True):
            environment = int(fresh[ENVIRONMENT][first])
            earlier = self._open.pop(environment, 0)
            if fresh[Columns.T][first]:  # else it is a new episode, and any earlier one was abandoned
                sums = sums + earlier
            terminated, truncated = fresh[Columns.TERMINATEDS][last], fresh[Columns.TRUNCATEDS][last]
            if terminated or truncated:
                finished.append(sums)
                falls += not truncated
            else:
                self._open[environment] = sums
        self.recent_episodes.extend(finished)
        if not finished:
            return {"episodes": 0}, finished
        means = dict(zip(_SUMS, np.mean(finished, 0), strict=False))
        return means | {"episodes": len(finished), "fall_rate": falls / len(finished)}, finished

    def _keep_tally(self, finished: list[np.ndarray], extremes: true_return.Extremes) -> dict[str, float]:
        sums = np.reshape(finished, (-1, len(_SUMS) + len(true_return.Tally._fields))).sum(0)[len(_SUMS) :]
        self._tallies.append((self.env_steps, len(finished), sums, tuple(extremes)))
        tally = true_return.Tally(*sums)
        if not tally.trusted or self._uneven_in_episodes():
            return {}
        return {"estimated_return": true_return.mean_return(tally, len(finished))}

    def _uneven_in_episodes(self) -> str:
        return randomness.first_unevenness(self._placing, self._placed)

    def unevenness(self, after: float) -> str | None:
        """How a sample that is declared random has shown itself not to be, for an estimate from that step on."""
        if not self._placed:  # nothing was tested
            return None
        rows = [sums for last, _, sums, _ in self._tallies if last > after]
        whole, late = (true_return.Tally(*np.sum(each, 0)) for each in (rows, rows[len(rows) // 2 :]))
        expected = whole.trusted * late.steps / max(whole.steps, 1)
        in_time = randomness.unevenness("the later half of the last fifth", late.trusted, expected, whole.trusted)
        return self._uneven_in_episodes() or in_time

    def estimated_return(self, after: float) -> true_return.Interval | None:
        """Of the episodes that ended in the iterations that reach beyond that step."""
        if self.unevenness(after) or not (chosen := [each[1:] for each in self._tallies if each[0] > after]):
            return None
        episodes, sums, extremes = zip(*chosen, strict=True)
        return true_return.estimate_return(true_return.Tally(*np.sum(sums, 0).tolist()), sum(episodes), extremes)

    def _range_metrics(self, clean: np.ndarray, corrected: np.ndarray) -> dict[str, Any]:
        if not (self._settings.uses_range and self._settings.reward_range):
            return {}
        low, high = self._settings.reward_range
        metrics = {"outside_range": np.mean((clean < low) | (clean > high))}
        if self._settings.bins_are_measured:
            bins = Bins(low, high, self._settings.noise_bins or 0)
            labels = bins.label(clean)
            right = bins.label(corrected) == labels
            for label in range(bins.count):
                rows = labels == label
                metrics[f"bin_frequency_{label}"] = rows.mean()
                if rows.any():
                    metrics[f"bin_accuracy_{label}"] = right[rows].mean()
        return metrics

    def smoothed(self, name: str) -> float:
        """The mean of one episode sum over the recent episodes; NaN before the first."""
        values = [sums[_SUMS.index(name)] for sums in self.recent_episodes]
        return float(np.mean(values)) if values else np.nan

    def get_state(self) -> dict[str, Any]:
        names = (
            "_open",
            "_clean_history",
            "env_steps",
            "recent_episodes",
            "trusted_rewards",
            "trusted_differing",
            "trusted_contradict",
            "_tallies",
            "_placing",
            "_placed",
            "_has_missed",
        )
        return {name: copy.copy(getattr(self, name)) for name in names}

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update(copy.deepcopy(state))
        # The tallies of earlier releases have fewer sums, and `Tally` marks the others as unknown.
        self._tallies = [(last, count, _whole(sums), ends) for last, count, sums, ends in self._tallies]
        for environment, sums in self._open.items():
            if len(sums) > len(_SUMS):
                self._open[environment] = np.append(sums[: len(_SUMS)], _whole(sums[len(_SUMS) :]))
