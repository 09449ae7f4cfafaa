"""Hyperparameter searches, and their winners."""
