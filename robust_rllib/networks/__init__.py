"""Ordinary torch modules, shared by the reward critics and the algorithms."""
