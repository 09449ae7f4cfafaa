"""`PerturbedEnv` and `CorrectedEnv`, the Gymnasium wrappers."""
