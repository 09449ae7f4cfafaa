"""Holds MRC to its revision.

If a change fails these, stored results no longer stand for what MRC and `auto` compute. Add a `Change` to both their
rows in spec/correctors.py, measure the docs' figures again, and pin the new values.
"""

import importlib
import pkgutil

import numpy as np
import pytest
from streams import discrete, observed, rng, smooth

from robust_rllib import MRC
from robust_rllib.rewards.bins import Bins
from robust_rllib.rewards.correctors import mrc
from robust_rllib.rewards.perturbations.noise import GCM, Gaussian, Uniform
from robust_rllib.spec.revisions import revision_of
from robust_rllib.spec.trial import fingerprint


def test_the_constants_are_those_of_this_revision():
    modules = [importlib.import_module(f"{mrc.__name__}.{each.name}") for each in pkgutil.iter_modules(mrc.__path__)]
    numbers = {
        f"{name} {value}"
        for module in modules
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float | tuple)
    }
    assert (revision_of("corrector.mrc"), fingerprint(sorted(numbers))) == (4, "7ce6a5d9a58f88c5")


def stairs():
    return discrete(lambda state, action, _: state % 3 - 2 * action)


@pytest.mark.parametrize(
    ("task", "noise", "error", "noise_rate", "peak_width", "teeth"),
    [
        (smooth, GCM(Bins(-2, 1, 3), 0.2 + 0.4 * np.eye(3), rng=rng()), 0.025, 0.39, 0.0082, [5]),
        (smooth, Uniform(0.3, -3, 3, rng=rng()), 0.0065, 0.30, 0.0115, [1, 2]),  # one seed in nine finds a second
        (smooth, Gaussian(0.5, rng=rng()), 0.07, 0, 0.485, [1]),
        (stairs, Uniform(0.3, -9, 9, rng=rng()), 0.0004, 0.305, 0.0363, [1]),
    ],
    ids=["comb", "floor", "bell", "tree"],
)
def test_the_output_is_that_of_this_revision(task, noise, error, noise_rate, peak_width, teeth):
    """Training magnifies rounding. The tolerances are about three times what three kinds of BLAS kernel differ by."""
    clean, corrector = task(), MRC()
    batch = observed(clean, noise.perturb(clean.rewards))
    metrics = corrector.update(batch)
    assert np.abs(corrector.correct(batch) - clean.rewards).mean() == pytest.approx(error, rel=0.4, abs=0.001)
    assert metrics["noise_rate"] == pytest.approx(noise_rate, abs=0.05)
    assert metrics["peak_width"] == pytest.approx(peak_width, rel=0.15)
    assert metrics["teeth"] in teeth
