"""What MRC's residuals say about the noise, without a clean reward."""

from dataclasses import dataclass

import numpy as np

from robust_rllib.rewards.correctors.mrc.comb import LEVELS, Reading, level_edges

ZERO, WRONG_SIGN = "are zero", "have the wrong sign"
_BLOCK_ROWS = 200
_LIMIT = 3  # reward spreads, so that a few spikes do not decide
_MOST_LASTING = 0.3  # bursts of stuck readings reach about 0.15, and drift 0.5 or more


@dataclass(frozen=True)
class Findings:
    """Of the latest rows."""

    #: What most of the clear misses look like. It completes "readings that ...".
    pattern: str = "are far off, in no pattern"
    #: The share of the deviations' mean square that lasts for a block of steps.
    lasting: float = 0

    @property
    def shifts(self) -> bool:
        return self.lasting > _MOST_LASTING

    @classmethod
    def of(cls, rewards: np.ndarray, modes: np.ndarray, reading: Reading, latest: np.ndarray) -> "Findings":
        """`latest` are the newest rows' indices, in the order of their arrival."""
        pattern = _pattern(rewards[latest], modes[latest], reading.on_tooth[latest], reading.clear_miss[latest])
        return cls(pattern, _lasting(reading, latest))


def _pattern(rewards: np.ndarray, modes: np.ndarray, on_tooth: np.ndarray, missed: np.ndarray) -> str:
    shown_by = {
        ZERO: rewards == 0,
        WRONG_SIGN: np.abs(rewards + modes) < 0.1 * np.abs(rewards - modes),
        "repeat the one before": rewards == np.roll(rewards, 1),
        "are shifted by fixed amounts": on_tooth,
    }
    return next((name for name, rows in shown_by.items() if rows[missed].sum() > 0.7 * missed.sum()), Findings.pattern)


def _lasting(reading: Reading, latest: np.ndarray) -> float:
    deviations = np.clip(reading.deviations, -_LIMIT, _LIMIT)
    # Noise may go with the reward's level, and the level lasts.
    levels = np.digitize(reading.modes, level_edges(reading.modes, LEVELS))
    deviations -= (np.bincount(levels, deviations) / np.maximum(np.bincount(levels), 1))[levels]
    blocks = deviations[latest[len(latest) % _BLOCK_ROWS :]].reshape(-1, _BLOCK_ROWS)
    return float(np.mean(blocks.mean(1) ** 2) / (np.mean(blocks**2) or 1))
