"""Soft actor-critic (Haarnoja et al., 2018), with the update of RLlib's own."""
