"""The corrector to recommend. docs/auto.md gives its rule."""

from robust_rllib.rewards.correctors.auto.corrector import AutoCorrector

__all__ = ["AutoCorrector"]
