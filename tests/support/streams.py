"""Synthetic transitions with known clean rewards."""

import dataclasses

import numpy as np

from robust_rllib import Transitions


def rng(seed=1):
    return np.random.default_rng(seed)


def smooth(rows=4000, width=3, seed=0):
    draw = rng(seed)
    states, actions = draw.normal(size=(rows, width)), draw.uniform(-1, 1, (rows, 1))
    return Transitions(states, actions, states + 0.1 * actions, np.sin(states[:, 0]) - actions[:, 0] ** 2)


def discrete(pay, rows=4000, states=20, actions=4, seed=0):
    """One-hot transitions. `pay(states, actions, rng)` gives the rewards."""
    draw = rng(seed)
    state, action = draw.integers(states, size=rows), draw.integers(actions, size=rows)
    following = np.eye(states)[(state + action) % states]
    return Transitions(np.eye(states)[state], np.eye(actions)[action], following, pay(state, action, draw) * 1.0)


def observed(clean, rewards, trusted_rate=0):
    trusted = np.where(rng(7).random(len(clean)) < trusted_rate, clean.rewards, np.nan) if trusted_rate else None
    return Transitions(*dataclasses.astuple(clean)[:3], rewards, trusted)


def corrected(corrector, batch):
    corrector.update(batch)
    return corrector.correct(batch)


def share_left(rewards, batch, clean):
    return np.abs(rewards - clean.rewards).mean() / np.abs(batch.rewards - clean.rewards).mean()
