"""MRC and `auto` work less once the data have settled, and at once when the data shift."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from robust_rllib import AutoCorrector, Transitions
from robust_rllib.rewards.correctors.mrc import model, regressor
from robust_rllib.rewards.correctors.mrc.misses import have_grown, misses_of, no_misses, rows_in
from robust_rllib.rewards.correctors.mrc.residuals import Comb
from robust_rllib.rewards.faults.findings import Findings

ROWS, SETTLED = 2000, 20


def epoch(number, bonus=0.0, dropouts=0.0, sign=1):
    """The steps and their true rewards. A tenth are spikes, and high actions win the `bonus` one time in five."""
    rng = np.random.default_rng(number)
    states, actions = rng.uniform(-1, 1, (ROWS + 1, 3)), rng.random(ROWS)
    struck, won, dropped = rng.random((3, ROWS))
    true = 3 + np.sin(2 * states[:-1, 0]) + sign * states[:-1, 1] * actions + bonus * ((actions > 0.5) & (won < 0.2))
    observed = np.where(dropped < dropouts, 0, true + (struck < 0.1) * rng.normal(0, 5, ROWS))
    return Transitions(states[:-1].copy(), actions[:, None], states[1:], observed), true


def counted(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.fixture(scope="module")
def history():
    """The state after 40,000 steady rows, and how many fits and examinations those took."""
    corrector = AutoCorrector()
    with counted(model.Trainer, "fit") as fit, patch.object(Findings, "of", wraps=Findings.of) as examine:
        for number in range(SETTLED):
            corrector.update(epoch(number)[0])
    return corrector.get_state(), fit.call_count, examine.call_count


@pytest.fixture
def settled(history):
    corrector = AutoCorrector(seed=7)
    corrector.set_state(history[0])
    return corrector


def errors_after(corrector, epochs, **changes):
    for number in range(SETTLED, SETTLED + epochs):
        batch, true = epoch(number, **changes)
        corrector.update(batch)
    return batch, np.abs(corrector.correct(batch) - true)


def test_steady_rows_take_few_fits_and_examinations_and_are_still_corrected(history, settled):
    assert history[1] <= 13 and history[2] <= 7
    assert errors_after(settled, 1)[1].mean() < 0.02


def test_a_fault_that_begins_late_is_learnt_from_at_once_and_named_within_8000_rows(settled):
    with counted(model.Trainer, "fit") as fit:
        settled.update(epoch(99, dropouts=0.1)[0])
    assert fit.called
    errors_after(settled, 3, dropouts=0.1)
    assert "dropouts" in settled.diagnosis().method


def test_luck_that_begins_late_is_not_taken_for_more_spikes(settled):
    batch, errors = errors_after(settled, 4, bonus=4)
    won = np.isclose(batch.rewards - epoch(SETTLED + 3)[1], 4)
    assert won.sum() > 100 and np.mean(errors[won] == 0) > 0.95


def test_a_goal_that_is_reached_late_is_kept_though_spikes_of_its_size_are_common(settled):
    for number in range(SETTLED, SETTLED + 2):
        batch, true = epoch(number)
        reached = np.arange(ROWS) % 100 == 0
        batch.observations[reached, 2] = 1.5
        batch.rewards[reached] += 4
        settled.update(batch)
    assert np.mean((settled.correct(batch) - true)[reached]) > 0.8 * 4


def test_a_reward_that_changes_late_is_followed(settled):
    assert errors_after(settled, 4, sign=-1)[1].mean() < 0.05


def test_a_copy_made_while_rows_wait_continues_bit_for_bit(settled):
    number = SETTLED
    while not rows_in(settled.get_state()["waiting"]):
        settled.update(epoch(number := number + 1)[0])
    restored = AutoCorrector()
    restored.set_state(settled.get_state())
    for later in range(number + 1, number + 7):
        assert restored.update(epoch(later)[0]) == settled.update(epoch(later)[0])
    assert_equal(restored.get_state(), settled.get_state())


def test_a_state_without_a_schedule_learns_at_its_next_chance(history):
    added = ("waiting", "next_alert", "leeway", "settled", "has_repaired")
    state = {name: value for name, value in history[0].items() if name not in added}
    state["model"] = {name: value for name, value in state["model"].items() if name != "misses"}
    corrector = AutoCorrector()
    corrector.set_state(state)
    corrector.update(epoch(SETTLED)[0])
    assert corrector.get_state()["learnt_rows"] == ROWS * (SETTLED + 1)


def test_steps_that_spoil_the_fit_are_taken_back_without_a_search(settled):
    spoilt = []

    def spoil(network, *_):
        spoilt.append(network)
        network._net._parts["trend"].averaged += 0.1

    with (
        patch.object(regressor.Regressor, "fit_round", spoil),
        patch.object(model, "search", side_effect=AssertionError),
    ):
        assert errors_after(settled, 6)[1].mean() < 0.02
    assert spoilt


def misses(*deviations):
    deviations = np.concatenate(deviations)
    return misses_of(Comb(0, np.zeros(1), 0.01, 0.04, True).locate(0 * deviations, deviations))


def test_misses_are_summed_by_class_and_a_wild_one_counts_as_eight_spreads():
    found = misses([-0.01, 0.02, 0.03, 3, 3.5, 100])
    assert_allclose(found[:, found[0] > 0].T, [[2, 6.5, 21.25], [1, 8, 64], [1, 0.01, 1e-4], [2, 0.05, 0.0013]])
    assert_array_equal(found + no_misses(), found)


@pytest.mark.parametrize(("outliers", "grown"), [(0, False), (100, False), (150, False), (170, True)])
def test_misses_have_grown_only_beyond_four_standard_errors(outliers, grown):
    """Against 100 in 1,000, the two-sample scores of 150 and of 170 are 3.4 and 4.6."""
    usual, now = (misses(np.full(count, 3.0), np.zeros(1000 - count)) for count in (100, outliers))
    assert have_grown(now, usual) == grown
