"""The correctors, which estimate clean rewards from observed ones."""
