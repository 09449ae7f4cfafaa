"""The fields of a batch, and taking rows of it."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from robust_rllib import Transitions
from robust_rllib.errors import InputError

FIELDS = {
    "observations": [[0, 1], [2, 3], [4, 5]],
    "actions": [[1], [0], [1]],
    "next_observations": [[2, 3], [4, 5], [6, 7]],
    "rewards": [10, 20, 30],
    "trusted": [11, np.nan, 33],
    "rehearsed": [False, False, True],
    "times": [7, 8, 9],
    "terminated": [True, False, False],
    "truncated": [False, False, True],
    "previous_rewards": [np.nan, 10, 20],
}
FOUR = list(FIELDS.values())[:4]


def framed(column):
    return pd.DataFrame(column, index=[2, 1, 0])


@pytest.mark.parametrize("form", [list, np.array, framed])
@pytest.mark.parametrize("rows", [[0, 2], [0, -1], [True, False, True], slice(None, None, 2), pd.Series([0, 2])])
def test_taking_rows_moves_every_field(form, rows):
    taken = Transitions(**{name: form(column) for name, column in FIELDS.items()}).take(rows)
    assert list(dataclasses.asdict(taken)) == list(FIELDS)
    for name, column in FIELDS.items():
        assert_array_equal(getattr(taken, name), column[::2])


def test_no_rows_can_be_taken_and_absent_fields_stay_absent():
    taken = Transitions(*FOUR).take([])
    assert (len(taken), taken.trusted, taken.terminated) == (0, None, None)


@pytest.mark.parametrize(
    ("flags", "ends"),
    [
        ({}, [False, False, False]),
        ({"truncated": [0, 1, 0]}, [False, True, False]),
        ({"terminated": [1.0, 0.0, 0.0], "truncated": [False, False, True]}, [True, False, True]),
    ],
)
def test_an_episode_ends_where_it_is_terminated_or_truncated(flags, ends):
    assert Transitions(*FOUR, **flags).ends.tolist() == ends


@pytest.mark.parametrize("name", list(FIELDS)[4:])
def test_a_field_with_other_rows_is_refused(name):
    with pytest.raises(InputError, match=rf"`{name}` must have one entry for each of the 3 rows.*batch\.take"):
        Transitions(*FOUR, **{name: FIELDS[name][:2]})


@pytest.mark.parametrize("flags", [[0, 1, 2], [True, None, False]])
def test_a_flag_is_true_or_false(flags):
    with pytest.raises(InputError, match="true or false"):
        Transitions(*FOUR, terminated=flags)
