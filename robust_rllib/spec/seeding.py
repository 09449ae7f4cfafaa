"""Independent random streams, derived from a trial's seed and a role."""

import zlib

import numpy as np


def stream(seed: int | None, role: str, *index: int) -> np.random.Generator:
    """The generator for one role. No two (seed, role, index) share a stream; `None` is unseeded."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(role.encode()), *index)))


def draw_seed(rng: np.random.Generator) -> int:
    """A seed for code that takes an integer. It fits 32 bits, which some simulators require."""
    return int(rng.integers(2**32))
