"""Constructors hold their arguments to the rules of an experiment file."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from streams import corrected, smooth
from toys import Count, Spy

from robust_rllib import DRC, GDRC, RE, SR, SRW, Bins, CorrectedEnv, PerturbedEnv
from robust_rllib.errors import InputError
from robust_rllib.rewards.correctors.baselines import Clip

BINS = Bins(0, 1, 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DRC(BINS, loss="plan"), "DRC: loss: 'plan' is not valid: it should be 'ordinal' or 'plain'"),
        (lambda: DRC(BINS, inputs="as"), "DRC: inputs"),
        (lambda: DRC(BINS, hiden=[4]), "Did you mean 'hidden'"),
        (lambda: DRC(BINS, lr=-1), "DRC: lr"),
        (lambda: DRC(BINS, device="gpu"), "DRC: device"),
        (lambda: GDRC(loss="Ordinal"), "GDRC: loss"),
        (lambda: GDRC(candidates=[]), "GDRC: candidates"),
        (lambda: GDRC(window=0), "GDRC: window"),
        (lambda: GDRC(vote_decay=9), "GDRC: vote_decay"),
        (lambda: GDRC(normalize_inputs="atuo"), "Write auto, true or false"),
        (lambda: RE(loss="hubert"), "RE: loss"),
        (lambda: RE(delta=2), "belongs to the Huber loss"),
        (lambda: RE(steps=0), "RE: steps"),
        (lambda: RE(blend_epochs=-1), "RE: blend_epochs"),
        (lambda: RE(normalize_rewards="never"), "RE: normalize_rewards"),
        (lambda: RE(seed=-1), "RE: seed"),
        (lambda: SR(BINS, values="centers"), "SR: values"),
        (lambda: SR(BINS, state_cells=0), "SR: state_cells"),
        (lambda: SRW(BINS, np.eye(2), scale=0), "SRW: scale"),
        (lambda: SRW(BINS, [[0.9, 0.3], [0.1, 0.7]]), "probabilities that sum to 1"),
        (lambda: SRW(BINS, np.eye(3)), "one for each of the 2 bins"),
        (lambda: Bins(0, 1, 2.5), "Bins: count"),
        (lambda: Bins(0, np.inf, 2), "Bins: high"),
        (lambda: Bins(1, 0, 2), "low < high"),
        (lambda: Clip((0.9, 0.1)), "reversed or empty"),
        (lambda: Clip((1, 99)), "Clip: quantiles"),
        (lambda: PerturbedEnv(Count(), {"type": "clean"}, index=-1), "PerturbedEnv: index"),
        (lambda: CorrectedEnv(Count(), Spy(), learn="false"), "Give True or False"),
    ],
)
def test_a_misspelt_or_impossible_value_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_numpys_numbers_and_arrays_are_as_good_as_pythons():
    plain = GDRC(candidates=[2, 4], hidden=[4], steps=2, lr=0.5, seed=3, wide_bounds=True, normalize_inputs=True)
    numbers = {"steps": np.int64(2), "lr": np.float32(0.5), "seed": np.uint32(3)}
    flags = {"wide_bounds": np.True_, "normalize_inputs": np.True_}
    from_numpy = GDRC(candidates=range(2, 5, 2), hidden=np.array([4]), **numbers, **flags)
    assert_array_equal(corrected(from_numpy, smooth(100)), corrected(plain, smooth(100)))
    assert Bins(np.float32(0), np.int64(1), np.int64(2)) == BINS
