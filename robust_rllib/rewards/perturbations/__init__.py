"""The perturbations, which turn clean rewards into observed ones."""

# Released checkpoints name these here.
from robust_rllib.rewards.perturbations.noise import GCM, Gaussian, RandomPerturbation, Uniform

__all__ = ["GCM", "Gaussian", "RandomPerturbation", "Uniform"]
