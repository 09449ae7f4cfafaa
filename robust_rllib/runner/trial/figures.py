"""The parts of a trial's record that come from its curve, and from the machine."""

import functools
import platform
from importlib.metadata import version

import numpy as np

from robust_rllib.algorithms.metrics import RewardMetrics
from robust_rllib.store.records import LAST_FIFTH_BEGINS, TrustedUse
from robust_rllib.version import VERSION

_LIBRARIES = ("ray", "torch", "numpy", "gymnasium", "mujoco")
_LAST_FIFTH = (
    "reward_error",
    "observed_error",
    "observed_return",
    "corrected_return",
    "changed_share",
    "estimated_noise",
    "missing_share",
)


@functools.cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), "robust-rllib": VERSION} | {name: version(name) for name in _LIBRARIES}


def trusted_use(ledger: RewardMetrics) -> TrustedUse:
    estimate = ledger.estimated_return(after=LAST_FIFTH_BEGINS * ledger.env_steps)
    return TrustedUse(
        count=ledger.trusted_rewards,
        differing=ledger.trusted_differing,
        contradict=ledger.trusted_contradict,
        estimate=estimate,
    )


def trusted_uneven(ledger: RewardMetrics) -> str | None:
    return ledger.unevenness(after=LAST_FIFTH_BEGINS * ledger.env_steps)


def last_fifth_means(curve: list[dict[str, float]]) -> dict[str, float | None]:
    return {name: _last_fifth(curve, name) for name in _LAST_FIFTH}


def _last_fifth(curve: list[dict[str, float]], name: str) -> float | None:
    starts = [0, *(row["env_steps"] for row in curve)]
    begins, values, weights = LAST_FIFTH_BEGINS * starts[-1], [], []
    for start, row in zip(starts, curve, strict=False):
        if name in row and row["env_steps"] > begins:
            values.append(row[name])
            steps_inside = row["env_steps"] - max(start, begins)
            weights.append(row["episodes"] if name.endswith("return") else steps_inside)
    return float(np.average(values, weights=weights)) if values else None
