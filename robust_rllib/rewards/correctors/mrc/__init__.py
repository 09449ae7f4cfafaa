"""The modal reward critic, MRC: this project's own corrector. docs/mrc.md gives the method."""

from robust_rllib.rewards.correctors.mrc.corrector import MRC

__all__ = ["MRC"]
