import numpy as np
import pytest
from streams import rng

from robust_rllib.rewards.checks.draws import draw

SPARSE = 1.0 * (np.arange(40) % 10 == 9)


@pytest.mark.parametrize(
    ("episodes", "favour", "paid", "unpaid"),
    [
        (np.arange(40), None, 4 / 40, 4 / 40),
        (np.arange(40) // 10, None, 2 / 40 + 2 / 4, 2 / 40),
        (np.arange(40), SPARSE, 0.8 / 40 + 3.2 / 4, 0.8 / 40),
        (np.arange(40), 0 * SPARSE, 4 / 40, 4 / 40),
    ],
)
def test_units_are_picked_as_often_as_their_chances_say(episodes, favour, paid, unpaid):
    chance, expected = rng(), np.where(SPARSE, paid, unpaid)
    draws = [draw(episodes, SPARSE, SPARSE, 4, chance, favour) for _ in range(1500)]
    assert draws[0].chances == pytest.approx(expected) and all(len(set(each.picked)) == 4 for each in draws)
    assert np.bincount(np.concatenate([each.picked for each in draws]), minlength=40) / 1500 == pytest.approx(
        expected, abs=0.045
    )


def test_no_unit_is_picked_twice_however_favoured():
    drawn = draw(np.arange(40), SPARSE, SPARSE, 22, rng(), SPARSE)
    assert drawn.chances == pytest.approx(np.where(SPARSE, 1, 0.5)) and len(set(drawn.picked)) == 22
    assert sorted(draw(np.arange(40), SPARSE, SPARSE, 100, rng()).picked) == list(range(40))


def test_the_picks_are_spread_over_the_guesses():
    guesses = rng().permutation(100) * 1.0
    assert sorted(guesses[draw(np.arange(100), guesses, guesses, 10, rng()).picked] // 10) == list(range(10))
