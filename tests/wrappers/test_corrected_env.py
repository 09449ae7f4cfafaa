import copy
import dataclasses
import warnings
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformObservation
from numpy.testing import assert_array_equal
from stable_baselines3.common.env_util import make_vec_env

from robust_rllib import MRC, RE, AutoCorrector, CorrectedEnv, Corrector, PerturbedEnv
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.rewards.correctors.baselines import Clip


class Counter(gym.Env):
    """It observes (episode, step) in one array that it reuses, pays the step's number, and edits its action."""

    observation_space, action_space = gym.spaces.Box(0, 10**6, (2,)), gym.spaces.Box(0, 9, (1,))

    def __init__(self, length=3, first=0):
        self.length, self.state = length, np.float32([first, 0])

    def reset(self, *, seed=None, options=None):
        self.state[:] = self.state[0] + 1, 0
        return self.state, {}

    def step(self, action):
        self.state[1] += 1
        action[:], step = 0, float(self.state[1])
        ends = step == self.length
        # Gymnasium keeps the last one past a reset, without a copy.
        return self.state.copy() if ends else self.state, step, ends, False, {"checked": -step} if ends else {}


class Spy(Corrector):
    def __init__(self):
        self.batches = []

    def update(self, fresh):
        self.batches.append(fresh)
        return {}

    def correct(self, batch):
        batch.rewards[:] += 100
        return batch.rewards

    def assert_saw_only_real_steps(self, lengths):
        before, actions, after, rewards, trusted = (
            np.concatenate(column)
            for column in zip(
                *((b.observations, b.actions, b.next_observations, b.rewards, b.known()) for b in self.batches),
                strict=True,
            )
        )
        assert len(rewards) >= 12 and (after - before == [0, 1]).all() and (actions == 5).all()
        assert np.array_equal(rewards, after[:, 1])
        ends = rewards == np.array(lengths)[after[:, 0].astype(int) // 1000]
        np.testing.assert_array_equal(trusted, np.where(ends, -rewards, np.nan))
        assert ends.any() and all((np.diff(batch.observations @ [10, 1]) > 0).all() for batch in self.batches)


def play(env, steps, act=None, seed=0):
    env.action_space.seed(seed)
    env.reset(seed=seed)
    rewards = []
    for _ in range(steps):
        _, reward, terminated, truncated, _ = env.step((act or env.action_space.sample)())
        rewards.append(reward)
        if terminated or truncated:
            env.reset()
    return np.array(rewards)


def five(*shape):
    return np.full((*shape, 1), 5, np.float32)


@pytest.mark.parametrize("autoreset", [False, True])
def test_a_single_environment(autoreset):
    inner = gym.wrappers.Autoreset(Counter()) if autoreset else Counter()
    env, seen = CorrectedEnv(inner, spy := Spy(), trusted="checked", update_every=6), []
    env.reset()
    for _ in range(20):
        _, reward, ended, _, info = env.step(five())
        seen.append((reward, info["observed_reward"]))
        if ended and not autoreset:
            env.reset()
    assert seen[:4] == [(101, 1), (102, 2), (103, 3), (0, 0) if autoreset else (101, 1)]
    spy.assert_saw_only_real_steps([3])
    assert env.trusted_count == (5 if autoreset else 6)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_in_each_autoreset_mode(mode):
    inner = SyncVectorEnv([lambda: Counter(2), lambda: Counter(3, 1000)], copy=False, autoreset_mode=mode)
    env = CorrectedEnv(inner, spy := Spy(), trusted="checked", update_every=6)
    env.reset()
    for step in range(30):
        _, rewards, ended, _, info = env.step(five(2))
        observed = info["observed_reward"]
        assert np.array_equal(rewards, np.where(observed, observed + 100, 0))
        if ended.any() and (mode is AutoresetMode.DISABLED or step == 1):
            env.reset(options={"reset_mask": ended})
    assert isinstance(env, gym.vector.VectorEnv)
    spy.assert_saw_only_real_steps([2, 3])


def test_copies_in_stable_baselines_share_one_corrector():
    firsts, shared = iter([0, 1000]), {"corrector": Spy(), "trusted": "checked", "update_every": 8}
    envs = make_vec_env(lambda: Counter(3, next(firsts)), 2, wrapper_class=CorrectedEnv, wrapper_kwargs=shared)
    envs.reset()
    for _ in range(12):
        envs.step(five(2))
    shared["corrector"].assert_saw_only_real_steps([3, 3])
    assert [len(batch) for batch in shared["corrector"].batches] == [8, 8, 8]


class Watcher(Spy):
    def __init__(self):
        super().__init__()
        self.asked = []

    def correct(self, batch):
        self.asked.append(copy.deepcopy(batch))
        return super().correct(batch)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_corrector_sees_the_ends_and_each_copys_reading_before(mode):
    makers = [lambda: Counter(2), lambda: TransformObservation(TimeLimit(Counter(9, 1000), 3), np.copy, None)]
    if mode:
        env = CorrectedEnv(SyncVectorEnv(makers, autoreset_mode=mode), spy := Watcher(), update_every=5)
        env.reset()
        for _ in range(20):
            ended = np.logical_or(*env.step(five(2))[2:4])
            if ended.any() and mode is AutoresetMode.DISABLED:
                env.reset(options={"reset_mask": ended})
    else:
        spy = Watcher()
        for make in makers:
            play(CorrectedEnv(make(), spy, update_every=5), 20, five)
    assert len(spy.batches) > 4
    for batch in spy.batches + spy.asked:
        episode, step = batch.next_observations.T
        limited = episode > 1000
        assert_array_equal(batch.terminated, ~limited & (step == 2))
        assert_array_equal(batch.truncated, limited & (step == 3))
        last_of_the_episode_before = np.where(episode % 1000 == 1, np.nan, 2 + limited)
        assert_array_equal(batch.previous_rewards, np.where(step > 1, step - 1, last_of_the_episode_before))


def test_a_file_of_format_5_loads_with_the_steps_that_it_had_yet_to_learn_from():
    """It was saved after 14 steps of Counter, with Clip((0, 0.5)) and update_every=9."""
    env = CorrectedEnv(Counter(), clip := Clip((0, 0.5)), update_every=9)
    env.load(Path(__file__).with_name("saved-in-format-5.zip"))
    shown = []
    clip.update = shown.append
    assert play(env, 4, five).tolist() == [1, 2, 2, 1]
    assert shown[0].rewards.tolist() == [1, 2, 3, 1, 2, 1, 2, 3, 1]
    assert_array_equal(shown[0].previous_rewards, [np.nan] * 6 + [1, 2, 3])
    assert np.flatnonzero(shown[0].ends).tolist() == [7]


def test_no_true_reward_is_shown_unasked_and_learning_can_be_off():
    env = CorrectedEnv(Counter(), spy := Spy(), update_every=3)
    play(env, 3, five)
    env.learn = False
    play(env, 9, five)
    assert len(spy.batches) == 1 and np.isnan(spy.batches[0].known()).all() and env.trusted_count == 0


def noisy(name, *faults):
    return PerturbedEnv(gym.make(name), {"type": "chain", "steps": list(faults)})


@pytest.mark.parametrize("name", ["Reacher-v5", "Taxi-v3"])
def test_it_learns_to_correct_a_real_task_and_goes_on_from_a_file(name, tmp_path):
    faults = {"type": "sign_flip", "rate": 0.2}, {"type": "missing", "rate": 0.05}
    clean, env = play(gym.make(name), 3500), CorrectedEnv(noisy(name, *faults), AutoCorrector())
    rewards = play(env, 3500)
    assert np.mean(rewards[100:1000] == 0) == 0  # a gap is filled from the first
    assert np.abs(rewards - clean)[2000:].mean() < np.abs(rewards - clean)[:1000].mean() / 3

    env.save(tmp_path / "new/saved.zip")
    loaded = CorrectedEnv(copy.deepcopy(env.env), AutoCorrector(seed=9))
    loaded.load(tmp_path / "new/saved.zip")
    assert np.array_equal(play(loaded, 700, seed=1), play(env, 700, seed=1))


class Drifting(gym.Wrapper):
    steps = 0

    def step(self, action):
        observation, reward, *ends, _ = self.env.step(action)
        self.steps += 1
        return observation, reward + self.steps / 400, *ends, {} if self.steps % 20 else {"lab": reward}


class AroundAuto(Corrector):
    """It hands auto a copy of each batch, with these fields changed."""

    def __init__(self, **changes):
        self.auto, self.changes = AutoCorrector(), changes

    def update(self, fresh):
        return self.auto.update(dataclasses.replace(fresh, **self.changes))

    def correct(self, batch):
        return self.auto.correct(dataclasses.replace(batch, **self.changes))


@pytest.mark.parametrize("corrector", [AutoCorrector, AroundAuto])
def test_trusted_rewards_remove_drift(corrector):
    env = CorrectedEnv(Drifting(gym.make("Pendulum-v1")), corrector(), trusted="lab", update_every=250)
    assert np.abs(play(env, 2000) - play(gym.make("Pendulum-v1"), 2000))[1500:].mean() < 0.7


def test_a_corrector_that_keeps_the_times_from_auto_is_refused_once_they_matter():
    env = CorrectedEnv(Drifting(gym.make("Pendulum-v1")), AroundAuto(times=None), trusted="lab", update_every=250)
    with pytest.raises(InputError, match="A corrector that wraps auto must pass them on"):
        play(env, 2000)


def test_a_file_that_does_not_fit_is_refused(tmp_path):
    CorrectedEnv(Counter(), MRC()).save(path := tmp_path / "saved")
    for env in CorrectedEnv(Counter(), AutoCorrector()), CorrectedEnv(gym.make("CartPole-v1"), MRC()):
        with pytest.raises(InputError, match="holds MRC on 2 observed values and 1 of the action"):
            env.load(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="is damaged"):
        env.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("format.json", '{"format": 99}')
    with pytest.raises(InputError, match="from a later robust-rllib"):
        env.load(path)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: CorrectedEnv(Counter(), AutoCorrector), "Give an instance"),
        (lambda: CorrectedEnv(Counter(), MRC(), trusted="checked"), "MRC does not read trusted rewards"),
        (lambda: CorrectedEnv(Counter(), Spy(), trusted=0.01), "Give the key of `info`"),
        (lambda: CorrectedEnv(Counter(), Spy(), update_every=0), "1 or more"),
        (lambda: CorrectedEnv(make_vec_env(Counter), Spy()), "wrap each copy"),
        (lambda spy=Spy(): [CorrectedEnv(Counter(), spy, update_every=each) for each in (1, 2)], "same update_every"),  # noqa: B008
    ],
)
def test_refusals(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_gap_that_the_corrector_cannot_fill_is_refused():
    with pytest.raises(NonFiniteError, match="auto and mrc fill"):
        play(CorrectedEnv(noisy("CartPole-v1", {"type": "missing", "rate": 0.5}), RE()), 50)


def test_a_copy_in_a_worker_process_says_that_it_shares_nothing():
    def make():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            env = CorrectedEnv(gym.make("CartPole-v1"), MRC())
        env.said = [str(each.message) for each in caught]
        return env

    envs = gym.vector.AsyncVectorEnv([make])
    (said,) = envs.get_attr("said")
    envs.close()
    assert "its own copy of the corrector" in said[0] and make().said == []


def test_a_key_that_never_comes_gets_a_warning():
    with pytest.warns(UserWarning, match="none of 10,000 steps had a trusted reward in info..chekced"):
        play(CorrectedEnv(Counter(), Spy(), trusted="chekced"), 10_000, five)
