"""How often the 95% intervals hold the true value, in simulation."""
