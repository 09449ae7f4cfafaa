"""Experiments that check how well the agents learn, and the peers to set beside them."""
