import copy
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from streams import smooth
from torch.testing import assert_close

import robust_rllib
from robust_rllib import DRC, GDRC, RE, SR, SRW, Bins, Transitions
from robust_rllib.errors import NonFiniteError
from robust_rllib.rewards.building import build_corrector, build_perturbation
from robust_rllib.rewards.correctors.drc import cross_entropy
from robust_rllib.rewards.correctors.gdrc import vote
from robust_rllib.rewards.correctors.sr import estimate_confusion_matrix
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.trial import RewardSettings

BINS = Bins(0, 4, 4)


def settings(corrector=None):
    noise = {"type": "gcm", "bins": 4, "rate": 0.4}
    return RewardSettings(reward_range=(0, 4), perturbation=noise, corrector=corrector and {"type": corrector})


def epochs(count, rows=1000):
    """Transitions with GCM noise on a reward that the state decides, each with the clean rewards."""
    rng, noise = np.random.default_rng(0), build_perturbation(settings(), 0)
    for _ in range(count):
        states = rng.uniform(-2, 2, (rows, 1))
        clean = states[:, 0] + 2
        yield Transitions(states, np.zeros((rows, 1)), states, noise.perturb(clean)), clean


def with_rewards(rewards):
    zeros = np.zeros((len(rewards), 1))
    return Transitions(zeros, zeros, zeros, np.array(rewards, float))


def test_ordinal_cross_entropy_by_hand():
    logits = torch.tensor([[0.5, 0.25, 0.25], [0.5, 0.25, 0.25]]).log()
    labels = torch.tensor([0, 2])
    # The second row's prediction is two bins off out of a possible two, which doubles it.
    assert float(cross_entropy(labels, 3, True)(logits)) == pytest.approx(math.log(2 * 4 * 4) / 2)
    assert float(cross_entropy(labels, 3, False)(logits)) == pytest.approx(math.log(2 * 4) / 2)


@given(st.integers(2, 30), st.booleans())
def test_cross_entropy_matches_torchs(count, ordinal):
    generator = torch.Generator().manual_seed(count)
    logits = (5 * torch.randn(20, count, generator=generator)).requires_grad_()
    labels = torch.randint(count, (20,), generator=generator)
    weights = 1 + ordinal * (logits.argmax(1) - labels).abs() / (count - 1)
    expected = (weights * torch.nn.functional.cross_entropy(logits, labels, reduction="none")).mean()
    found = cross_entropy(labels, count, ordinal)(logits)
    assert_close((found, torch.autograd.grad(found, logits)), (expected, torch.autograd.grad(expected, logits)))


@pytest.mark.parametrize(
    ("losses", "chosen"),
    [([1.0, 1.6, 1.7, 2.0, 2.9], 2), ([0.5, 1.1, 1.2], 0), ([1.0, 1.5, 1.75, 2.0], 3), ([1.0], 0)],
)
def test_vote_by_hand(losses, chosen):
    assert vote(losses) == chosen


def test_drc_restores_most_rewards_exactly():
    drc = DRC(BINS)
    for fresh, _ in epochs(10):
        drc.update(fresh)
    *_, (unseen, clean) = epochs(11)
    assert np.isclose(unseen.rewards, clean).mean() < 0.65
    assert np.isclose(drc.correct(unseen), clean).mean() > 0.93


def test_re_estimates_the_mean_and_can_blend_in():
    fresh = with_rewards([0, 0, 0, 4])
    plain, blended = RE(steps=400), RE(steps=400, blend_epochs=4)
    assert plain.update(fresh)["loss"] == pytest.approx(3, abs=0.01)
    blended.update(fresh)
    assert_allclose(plain.correct(fresh), 1, atol=0.01)
    assert_allclose(blended.correct(fresh), [0.25, 0.25, 0.25, 3.25], atol=0.01)


@pytest.mark.parametrize(("window", "low"), [(2, 100), (None, 0)])
def test_gdrc_range_slides_and_votes_decay(window, low):
    gdrc = GDRC(candidates=[2, 4], window=window, steps=1)
    for start in (0, 100, 200):
        metrics = gdrc.update(with_rewards(start + np.arange(101)))
    assert metrics["range_low"] == pytest.approx(low + (300 - low) / 100, abs=0.1)
    assert metrics["range_high"] == pytest.approx(300 - (300 - low) / 100, abs=0.1)
    assert metrics["votes_2"] + metrics["votes_4"] == pytest.approx(1 + 0.9 + 0.81)
    assert metrics["loss"] == metrics[f"loss_{metrics['bins']}"]


def test_gdrc_leaves_a_constant_reward_unchanged():
    gdrc = GDRC()
    gdrc.update(with_rewards([1] * 50))
    assert_array_equal(gdrc.correct(with_rewards([1, -1])), [1, -1])


def test_surrogate_rewards_by_hand():
    matrix, flips = np.array([[0.75, 0.25], [0.25, 0.75]]), with_rewards([-1, 1])
    assert_allclose(SRW(Bins(-2, 2, 2), matrix).correct(flips), [-2, 2])
    assert_allclose(SRW(Bins(-2, 2, 2), matrix, values="upper_edges", scale=0.5).correct(flips), [-0.5, 1.5])
    with pytest.raises(ValueError, match="singular or badly conditioned"):
        SRW(Bins(-2, 2, 2), np.full((2, 2), 0.5))


@pytest.mark.parametrize("name", ["sr_w", "sr"])
def test_surrogate_rewards_are_unbiased_for_each_bin(name):
    [(fresh, clean)] = epochs(1, 100_000)
    corrector = build_corrector(settings(name), 0)
    corrector.update(fresh)
    means = [corrector.correct(fresh)[BINS.label(clean) == label].mean() for label in range(4)]
    assert_allclose(means, [0.5, 1.5, 2.5, 3.5], atol=0.06)


def test_estimated_matrix_by_hand():
    counts = np.array([[3, 1, 0], [5, 0, 1], [1, 4, 0]])
    assert_allclose(estimate_confusion_matrix(counts), [[0.8, 0.1, 0.1], [0.2, 0.8, 0], [0, 0, 1]])


def test_sr_waits_for_its_warm_up_and_refuses_a_large_space():
    [(fresh, _)] = epochs(1, 999)
    sr = SR(BINS)
    sr.update(fresh)
    assert_array_equal(sr.correct(fresh), fresh.rewards)
    wide = np.zeros((5, 11))
    with pytest.raises(ValueError, match="too large"):
        sr.update(Transitions(wide, wide, wide, np.zeros(5)))


@pytest.mark.parametrize("name", CORRECTORS)
def test_correct_changes_nothing_and_a_restored_corrector_continues_exactly(name):
    (first, _), (second, _), (third, _) = epochs(3, 600)
    original, restored = build_corrector(settings(name), 0), build_corrector(settings(name), 0)
    original.update(first)
    original.update(second)
    restored.set_state(pickle.loads(pickle.dumps(original.get_state())))
    assert_array_equal(original.correct(third), restored.correct(third))
    original.correct(first)
    assert original.update(third) == restored.update(third)
    assert_array_equal(original.correct(first), restored.correct(first))


@pytest.mark.parametrize(
    ("name", "direct"), [("re", RE), ("gdrc", GDRC), ("drc", lambda: DRC(BINS)), ("sr", lambda: SR(BINS))]
)
def test_a_class_has_the_same_defaults_as_its_section(name, direct):
    [(fresh, _)] = epochs(1)
    from_class, from_file = direct(), build_corrector(settings(name), 0)
    assert from_class.update(fresh) == from_file.update(fresh)
    assert_array_equal(from_class.correct(fresh), from_file.correct(fresh))


def test_a_non_finite_loss_is_an_error():
    with pytest.raises(NonFiniteError, match="reward critic loss"):
        RE(steps=1).update(with_rewards([1e30, 0]))


def test_ragged_transitions_are_refused():
    with pytest.raises(ValueError, match="one row per step"):
        Transitions(np.zeros((3, 1)), np.zeros((2, 1)), np.zeros((3, 1)), np.zeros(3))


@pytest.mark.parametrize("name", ["RE", "GDRC", "MRC"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_corrector_learns_where_its_caller_has_gradients_off_and_so_does_its_copy(name, mode):
    batch = smooth(400)

    def twice_taught(between):
        corrector = getattr(robust_rllib, name)(**{} if name == "MRC" else {"steps": 3})
        corrector.update(batch)
        corrector = between(corrector)
        corrector.update(smooth(1000))
        return corrector.correct(replace(batch, rewards=batch.rewards + 5 * (np.arange(400) % 9 == 0)))

    def reloaded(corrector):
        with torch.inference_mode(False):
            return copy.deepcopy(corrector)

    expected = twice_taught(lambda same: same)
    with mode():
        np.testing.assert_array_equal(twice_taught(reloaded), expected)
