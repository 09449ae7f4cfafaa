"""A wrapper corrects a lone step in NumPy's scalars, and must give what a batch gets."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor

from robust_rllib import MRC, AutoCorrector, CorrectedEnv, PerturbedEnv, Transitions
from robust_rllib.environments.observations import flattener
from robust_rllib.errors import InputError, NonFiniteError
from robust_rllib.rewards.trees import Trees

UNIFORM = {"type": "range_uniform", "rate": 0.2}


def wrapped(task, fault, corrector):
    env = PerturbedEnv(gym.make(task), fault, reward_range=(-17, 3))
    return CorrectedEnv(env, corrector, update_every=3000)


def play(env, steps):
    """The steps with their readings, and the rewards that the wrapper returned."""
    env.action_space.seed(0)
    observation, rows = env.reset(seed=0)[0], []
    for _ in range(steps):
        action = env.action_space.sample()
        reached, reward, terminated, truncated, info = env.step(action)
        rows.append((observation, action, reached, info["observed_reward"], terminated, truncated, reward))
        observation = env.reset()[0] if terminated or truncated else reached
    *columns, terminated, truncated, rewards = map(np.array, zip(*rows, strict=True))
    return Transitions(*columns, terminated=terminated, truncated=truncated), rewards


@pytest.mark.parametrize(
    ("task", "fault", "corrector"),
    [
        ("Pendulum-v1", UNIFORM, AutoCorrector),
        ("Pendulum-v1", {"type": "dropout", "rate": 0.2}, AutoCorrector),
        ("Pendulum-v1", {"type": "missing", "rate": 0.2}, AutoCorrector),
        ("Pendulum-v1", {"type": "stuck", "rate": 0.2}, AutoCorrector),
        ("Pendulum-v1", {"type": "sign_flip", "rate": 0.2}, AutoCorrector),
        ("Pendulum-v1", {"type": "heavy_tail", "scale": 1}, AutoCorrector),
        ("Pendulum-v1", {"type": "gcm", "bins": 6, "rate": 0.4}, AutoCorrector),
        ("Pendulum-v1", {"type": "gcm", "bins": 6, "rate": 0.4}, MRC),
        ("Pendulum-v1", {"type": "missing", "rate": 0.2}, MRC),
        ("CartPole-v1", UNIFORM, MRC),  # a flat reward, which has a forest
        ("CliffWalking-v1", UNIFORM, MRC),  # a tree alone
    ],
)
def test_a_lone_step_gets_the_reward_that_it_would_in_a_batch(task, fault, corrector):
    env = wrapped(task, fault, corrector())
    play(env, 3000)
    env.learn = False
    steps, rewards = play(env, 500)
    assert np.isfinite(rewards).all() and np.mean(rewards != steps.rewards) > 0.05
    batch = env.correct(steps)
    assert_array_equal((rewards == steps.rewards)[1:], (batch == steps.rewards)[1:])
    assert_allclose(rewards[1:], batch[1:], atol=1e-4)  # the batch lacks the reading before its first


def test_a_subclass_corrects_a_lone_step_in_its_own_way():
    class Doubled(AutoCorrector):
        def correct(self, batch):
            return 2 * super().correct(batch)

    steps, rewards = play(wrapped("Pendulum-v1", UNIFORM, Doubled()), 5)
    assert_array_equal(rewards, 2 * steps.rewards)


def test_a_lone_step_is_refused_as_a_batch_would_be():
    corrector, pendulum = AutoCorrector(), gym.make("Pendulum-v1")
    broken = gym.wrappers.TransformObservation(pendulum, lambda seen: seen * np.nan, pendulum.observation_space)
    with pytest.raises(NonFiniteError, match="observation or action"):
        play(CorrectedEnv(broken, corrector), 1)
    corrector.update(Transitions([[0]], [[0]], [[0]], [1]))
    with pytest.raises(InputError, match="not as wide"):
        play(CorrectedEnv(pendulum, corrector), 1)


@pytest.mark.parametrize("count", [1, 4, 5])
def test_trees_take_a_lone_row(count):
    features = np.random.default_rng(0).random((200, 3), np.float32)
    fitted = ExtraTreesRegressor(count, random_state=0).fit(features[:100], features[:100].sum(1))
    trees, each = Trees.of(*fitted.estimators_), [tree.predict(features) for tree in fitted.estimators_]
    assert_allclose([trees.predict(row) for row in features], np.median(each, 0))
    assert_allclose([trees.mean(row) for row in features], np.mean(each, 0))
    marked = features[:, 0] > 0.5
    assert_allclose(trees.predict_for(marked, features), marked * np.median(each, 0))


@pytest.mark.parametrize("observation", [-1, np.int64(-1), np.array(-1), -1.0])
def test_a_category_is_one_hot_from_its_spaces_start(observation):
    flatten = flattener(gym.spaces.Discrete(3, start=-2))
    assert flatten(observation).tolist() == [0, 1, 0]
    for beyond in (-3, 1):
        with pytest.raises(InputError, match="does not fit"):
            flatten(beyond)
