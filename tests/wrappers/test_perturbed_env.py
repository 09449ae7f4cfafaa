"""What decides the noise of a PerturbedEnv."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stable_baselines3.common.env_util import make_vec_env
from toys import Count

from robust_rllib import PerturbedEnv

NORMAL, STILL = {"type": "gaussian", "sigma": 1}, np.zeros(1)
LASTING = {"type": "chain", "steps": [{"type": "drift", "sigma": 9}, {"type": "stuck", "rate": 0.3, "length": 2}]}


def readings(env, seed, steps=7):
    env.reset(seed=seed)
    return tuple(env.step(STILL)[1] for _ in range(steps))


@pytest.mark.parametrize("noise", [NORMAL, LASTING])
def test_a_seed_repeats_its_noise_and_anything_else_changes_it(noise):
    env = PerturbedEnv(Count(), noise)
    first = [readings(env, seed) for seed in (0, 1, 2, None, None)]
    assert [readings(env, seed) for seed in (0, 1, 2, None, None)] == first
    others = [readings(PerturbedEnv(Count(), noise, **{key: 1}), 1) for key in ("seed", "index")]
    assert len({*first, *others}) == 7


def test_the_copies_in_a_vec_env_have_noise_of_their_own():
    envs = make_vec_env(lambda: PerturbedEnv(Count(), NORMAL), 3, seed=0)
    envs.reset()
    assert len(set(envs.step(np.zeros((3, 1)))[1])) == 3


def test_copies_that_get_no_seed_have_noise_of_their_own():
    assert len({readings(PerturbedEnv(Count(), NORMAL), None) for _ in range(3)}) == 3
    assert len({readings(PerturbedEnv(Count(), NORMAL, seed=0), None) for _ in range(3)}) == 1


def test_they_share_a_confusion_matrix():
    def shares(reset_seed, seed=0):
        noise = {"type": "gcm", "bins": 4, "rate": 0.9}
        env = PerturbedEnv(Count(length=5000), noise, reward_range=(0, 40_000), seed=seed)
        return np.bincount(np.array(readings(env, reset_seed, 4000), int) // 10_000) / 4000

    assert np.abs(shares(1) - shares(2)).max() < 0.04 < np.abs(shares(1) - shares(1, seed=1)).max()


def test_an_episode_without_a_seed_goes_on_with_the_same_noise():
    whole, parted = (PerturbedEnv(Count(), NORMAL) for _ in range(2))
    errors = np.subtract([*readings(parted, 5, 3), *readings(parted, None, 3)], [1, 2, 3] * 2)
    assert_array_equal(errors.round(9), np.subtract(readings(whole, 5, 6), range(1, 7)).round(9))
