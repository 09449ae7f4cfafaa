"""Checked rewards: the sample that is known to be true, and what follows from it."""
