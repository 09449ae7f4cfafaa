"""Trusted rewards: the sample that is known to be true, whether it is random, and what follows from it."""
