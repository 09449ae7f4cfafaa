"""A true reward in `info` stays the counterpart of the step's reward, through wrappers and vector environments."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from numpy.testing import assert_array_equal
from sensors import Checked
from toys import Watcher
from trials import train, trial

from robust_rllib import CorrectedEnv, PerturbedEnv
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.environments.probe import ProbeRequest, probe
from robust_rllib.environments.vector import CheckedVectorEnv, autoreset_mode
from robust_rllib.errors import ContractError
from robust_rllib.spec.trial import EnvironmentSettings
from robust_rllib.store.store import Store

STILL = np.zeros(1, np.float32)
SKIP = {"type": "MaxAndSkipObservation", "skip": 3}


class Says(Checked):
    """Gives the same true reward at every step."""

    def __init__(self, true):
        super().__init__()
        self.true = true

    def step(self, action):
        return *super().step(action)[:4], {"true": self.true}


class Changes(gym.Wrapper):
    def __init__(self, env, change, both=False):
        super().__init__(env)
        self.change, self.both = change, both

    def step(self, action):
        shown, reward, *ends, info = self.env.step(action)
        if self.both:
            info["true"] = self.change(info["true"])
        return shown, self.change(reward), *ends, info


class Noise(Changes):
    keeps_true_reward = True


class Repeats(gym.Wrapper):
    """Takes two steps for one, and one more as it is reset."""

    def __init__(self, env, combine=sum, both=False):
        super().__init__(env)
        self.combine, self.both = combine, both

    def reset(self, **keywords):
        self.env.reset(**keywords)
        return self.env.step(STILL)[0], {}

    def step(self, action):
        first, (shown, reward, *ends, info) = self.env.step(action), self.env.step(action)
        if self.both:
            info = {"true": self.combine([first[4]["true"], info["true"]])}
        return shown, self.combine([first[1], reward]), *ends, info


def skipping(env, skip=3):
    return wrappers.MaxAndSkipObservation(env, skip)


def true_rewards(env):
    """Of one episode, whose inner steps truly pay 1 to 7."""
    env, rewards, ended = CheckedEnv(env, "true"), [], False
    env.reset()
    while not ended:
        ended = env.step(STILL)[2]
        rewards.append(env.clean_reward)
    return rewards


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: skipping(Checked()), [6, 15, 7]),
        (lambda: skipping(Checked(gaps=True)), [6, 15, 7]),
        (lambda: skipping(skipping(Checked(), 2), 2), [10, 18]),
        (lambda: skipping(PerturbedEnv(Checked(), {"type": "gaussian", "sigma": 1})), [6, 15, 7]),
        (lambda: Repeats(Checked()), [5, 9, 13]),
        (lambda: Repeats(Checked(), both=True), [5, 9, 13]),
        (lambda: Repeats(Checked(), np.mean, both=True), [2.5, 4.5, 6.5]),
        (lambda: Changes(skipping(Checked()), lambda reward: 2 * reward, both=True), [12, 30, 14]),
        (lambda: Changes(Says(0), lambda reward: 2 * reward, both=True), [0] * 7),
        (lambda: Changes(Says(1), lambda reward: np.clip(reward, 0, 5), both=True), [1] * 7),
        (lambda: Changes(Says(0.1), np.float32), [0.1] * 7),
        (lambda: Noise(skipping(Checked()), lambda reward: -reward), [6, 15, 7]),
        (lambda: Noise(Noise(Says(1), lambda reward: [reward, 0]), sum), [1] * 7),
        (lambda: Changes(Noise(Says(1), lambda reward: [reward, 0]), sum), [1] * 7),
    ],
)
def test_the_true_reward_is_that_of_the_wrapped_step(make, expected):
    assert true_rewards(make()) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: Changes(Checked(), lambda reward: reward / 10),
        lambda: Changes(Says(0), lambda reward: reward + 1),
        lambda: Repeats(Checked(), np.mean),
        lambda: Repeats(Checked(), max),
        lambda: wrappers.ClipReward(Checked(), max_reward=1000),
        lambda: skipping(wrappers.TransformReward(Checked(), np.sign)),
    ],
)
def test_a_wrapper_that_changes_only_the_reward_is_refused(make):
    with pytest.raises(ContractError, match=r"changes the reward but passes info\['true'\] on.*keeps_true_reward"):
        true_rewards(make())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_steps_its_own_environment_and_still_sums(duplicate):
    original = CheckedEnv(skipping(Checked()), "true").env
    original.reset()
    assert [env.step(STILL)[4]["true"] for env in (duplicate(original), original)] == [6, 6]


@pytest.mark.parametrize("keys", [{"true_reward": "true"}, {}])
@pytest.mark.parametrize("vectorized", [False, True])
def test_check_refuses_it_too(keys, vectorized):
    clipped = [{"type": "ClipReward", "max_reward": 1}]
    settings = EnvironmentSettings(env="sensors:Checked-v0", wrappers=clipped, vectorized=vectorized, **keys)
    request = ProbeRequest(settings, several=False, trusted_keys=frozenset([] if keys else ["checked"]))
    assert "ClipReward changes the reward" in probe(request, 60).refusal


def test_a_sum_of_which_only_some_steps_were_checked_is_refused():
    settings = EnvironmentSettings(env="sensors:Checked-v0", wrappers=[SKIP])
    refusal = probe(ProbeRequest(settings, several=False, trusted_keys=frozenset(["checked"])), 60).refusal
    assert "sums the rewards of 3 steps, and only some of them give info['checked']" in refusal


@pytest.mark.parametrize("trusted", [{"rate": 0.5}, {"info": "true", "random": True}])
def test_a_trial_that_skips_frames_has_the_whole_true_return(trusted, tmp_path, ray_session):
    keys = {"env": "sensors:Checked-v0", "wrappers": [SKIP], "true_reward": "true", "trusted": trusted}
    record = train(trial(**keys, env_steps=400), Store(str(tmp_path)))
    assert record.evaluation_returns == [28, 28]
    assert record.observed_error == pytest.approx(700 / 3, abs=1)
    assert not record.trusted.contradict


def trusted_through(env, steps=1):
    env = CorrectedEnv(env, watcher := Watcher(), trusted="true")
    env.reset()
    for _ in range(steps):
        env.step(env.action_space.sample())
    env.close()
    return [batch.known().tolist() for batch in watcher.asked]


@pytest.mark.parametrize("mode", [None, AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_corrected_environment_is_shown_the_sum(mode):
    env = SyncVectorEnv([lambda: skipping(Checked())], autoreset_mode=mode) if mode else skipping(Checked())
    assert trusted_through(env, 3) == [[6], [15], [7]]


def test_wrappers_in_other_processes_are_watched_too():
    here, there = (trusted_through(kind([lambda: skipping(Checked())] * 2)) for kind in (SyncVectorEnv, AsyncVectorEnv))
    assert there == here != trusted_through(SyncVectorEnv([Checked] * 2))
    with pytest.raises(ContractError, match="Changes changes the reward"), pytest.warns(UserWarning, match="ERROR"):
        trusted_through(AsyncVectorEnv([lambda: Changes(Checked(), lambda reward: reward / 2)]))


class Halves(VectorWrapper):
    def __init__(self, env, both):
        super().__init__(env)
        self.both = both

    def step(self, actions):
        shown, rewards, *ends, info = self.env.step(actions)
        if self.both:
            info["true"] /= 2
        return shown, rewards / 2, *ends, info


def test_a_vector_wrapper_must_change_both_too():
    assert trusted_through(Halves(SyncVectorEnv([Checked] * 2), both=True)) == [[0.5, 0.5]]
    assert trusted_through(Halves(SyncVectorEnv([lambda: Says(0.0)]), both=True)) == [[0]]
    with pytest.raises(ContractError, match="Halves changes the reward"):
        trusted_through(Halves(SyncVectorEnv([Checked] * 2), both=False))


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("trues", [(0, 0.7), (np.float16(1), 0.7), (1, np.nan), (1, None), (None, 0.7)])
def test_no_copys_trusted_reward_takes_the_type_of_the_first(kind, trues):
    env = kind([lambda true=true: Says(true) for true in trues], autoreset_mode=AutoresetMode.SAME_STEP)
    assert_array_equal(trusted_through(env, 7), np.array([trues] * 7, float))  # the last are in `final_info`


def test_nor_does_a_trials_true_reward():
    env = CheckedVectorEnv(SyncVectorEnv([lambda: Says(0), lambda: Says(0.7)]), "true", scoring=True)
    env.reset()
    assert env.step(np.zeros((2, 1)))[1].tolist() == [0, 0.7]


def test_a_flag_among_numbers_is_still_refused():
    with pytest.raises(ContractError, match="True or False"):
        trusted_through(SyncVectorEnv([lambda: Says(0.5), lambda: Says(True)]))


def test_the_autoreset_mode_is_not_that_of_a_later_vector_environment():
    vectors = [VectorWrapper(SyncVectorEnv([Checked], autoreset_mode=mode)) for mode in AutoresetMode]
    assert [autoreset_mode(vector) for vector in vectors] == list(AutoresetMode)
    vectors[-1].metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # as one that does the resetting would say
    assert autoreset_mode(vectors[-1]) is AutoresetMode.SAME_STEP
