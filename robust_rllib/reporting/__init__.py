"""Statistics, tables and figures, from the store alone. Needs neither Ray, MLflow nor the environments."""
