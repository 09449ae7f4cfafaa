"""Trusted rewards: which to ask about, what the answers teach, and what can be estimated from them."""
