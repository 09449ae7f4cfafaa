"""Properties over generated spaces."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from robust_rllib.environments.actions import ActionMap, action_space_problem
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.environments.scales import Standard
from robust_rllib.policy.export import to_onnx
from robust_rllib.policy.policy import SQUASHED_HEADS, Policy
from robust_rllib.store import upgrade

SHAPES = st.sampled_from([(), (1,), (3,), (2, 2)])
WHOLE = ["int8", "uint8", "int16", "int32", "int64"]


@st.composite
def boxes(draw, open_ends):
    dtype, shape = np.dtype(draw(st.sampled_from(["float16", "float32", "float64", "bool", *WHOLE]))), draw(SHAPES)
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    if dtype.kind == "b":
        return spaces.Box(0, 1, shape, dtype)
    if dtype.kind == "f":
        offset, width = draw(st.sampled_from([(-1, 2), (0.1, 0.2), (294.15, 5), (-3e4, 5e4), (0, 1e-3), (7, 0)]))
        low = offset + width * rng.uniform(0, 0.1, shape)
        low, high = low, low + width * rng.uniform(0.5, 1, shape)
        limits = np.finfo(np.float32 if dtype == np.float64 else dtype)
    else:
        limits = np.iinfo(dtype)
        low, high = np.sort(rng.integers(max(limits.min, -(10**9)), min(limits.max, 10**9), (2, *shape)), 0)
        high = np.minimum(high, low + draw(st.sampled_from([1, 5, 10**9])))
    low, high = np.array(low, dtype), np.array(high, dtype)
    if open_ends and draw(st.booleans()):
        high = np.full(shape, draw(st.sampled_from([limits.max, np.inf if dtype.kind == "f" else limits.max])), dtype)
        low = np.full(shape, limits.min, dtype) if draw(st.booleans()) else low
    return spaces.Box(low, high, shape, dtype)


DISCRETES = st.builds(
    spaces.Discrete, st.integers(2, 6), start=st.integers(-3, 100), dtype=st.sampled_from([np.int64, np.int8])
)
LEAVES = boxes(False) | DISCRETES | st.sampled_from([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[1, 4])])
OBSERVATIONS = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zam"), inner, min_size=1).map(lambda fields: spaces.Dict([*fields.items()]))
    ),
    max_leaves=5,
)


class Sampler(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        assert isinstance(action, np.ndarray) == isinstance(self.action_space, spaces.Box)
        self.shown = self.observation_space.sample()
        return self.shown, 0, False, False, {}


@settings(max_examples=300)
@given(OBSERVATIONS, boxes(True) | DISCRETES, st.sampled_from(["auto", True, False]), st.data())
def test_actions_are_legal_and_onnx_agrees(observation_space, space, normalize, data):
    heads = ["gaussian", *(SQUASHED_HEADS if action_space_problem(space, "td3") is None else ())]
    head = data.draw(st.sampled_from(["softmax", "greedy"] if isinstance(space, spaces.Discrete) else heads))
    rng, actions = np.random.default_rng(0), ActionMap.of(space, head in SQUASHED_HEADS or normalize)
    env, rows, raw = CheckedEnv(Sampler(observation_space, space)), [], []
    for action in actions(actions.choose_randomly(40, rng)):
        rows.append(env.step(action)[0])
        raw.append(spaces.flatten(observation_space, env.unwrapped.shown))
    rows = np.array(rows)
    assert_array_equal(rows, np.float32(raw), strict=True)

    sizes = [(rows.shape[1], 8), (8, spaces.flatdim(space) * (2 if head == "tanh_gaussian" else 1))]
    layers = [(rng.standard_normal(size, np.float32), np.zeros(size[1], np.float32)) for size in sizes]
    policy = Policy(layers, "tanh", head, 0.5, actions, Standard.of(rows) if normalize else None)
    stored = Policy.from_arrays(policy.to_arrays())
    rows[0] = 1e9  # a wild reading
    expected = policy.act(rows)
    assert_array_equal(stored.act(rows), expected, strict=True)
    session = onnxruntime.InferenceSession(to_onnx(stored, {}).SerializeToString())
    (exported,) = session.run(None, {"observations": rows})
    for action in (*expected, *exported, *policy.act(rows, rng)):
        env.step(action)

    assert (exported.dtype, exported.shape) == (expected.dtype, expected.shape)
    if isinstance(space, spaces.Discrete):
        assert_array_equal(exported, expected)
    else:  # float32 rounding in the network, stretched with the choice, and then one step of the action's own type
        step = np.spacing(np.abs(expected)).max() if space.dtype.kind == "f" else 1
        slack = 1e-4 * (1 if actions.stretch is None else actions.stretch.max())
        gaps = np.abs(exported.astype(float) - expected.astype(float))
        assert gaps.max() <= slack + step
        assert np.mean(gaps > slack) <= 0.1 or space.dtype.kind == "f"  # a whole step only at a rare tie


def test_integers_are_rounded_and_share_the_choices_evenly():
    space = spaces.Box(0, 2, (1,), np.int8)
    choices = np.float32([[-1], [-0.34], [-0.32], [0.32], [0.34], [1]])
    assert_array_equal(ActionMap.of(space, True)(choices)[:, 0], np.int8([0, 0, 1, 1, 2, 2]), strict=True)
    assert_array_equal(ActionMap.of(space, False)(np.float32([[0.4], [0.6], [9]]))[:, 0], [0, 1, 2])
    assert_array_equal(ActionMap.of(space, False, clips=False)(np.float32([[-0.6], [9], [999]]))[:, 0], [-1, 9, 127])


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((-2, 2), [-1, 0, 1]),
        ((-0.4, 0.4), [-0.4, 0, 0.4]),
        ((0, 5000), [0, 2500, 5000]),
        ((0, 1), [0, 0.5, 1]),
        ((-0.01, 0.01), [-0.01, 0, 0.01]),
        ((5, np.inf), [5, 5, 6]),
        ((-3e38, 3e38), [-1, 0, 1]),
    ],
)
def test_auto_scales_only_bounds_that_need_it(bounds, expected):
    actions = ActionMap.of(spaces.Box(*bounds, (1,)), "auto")
    assert_allclose(actions(np.float32([[-1], [0], [1]]))[:, 0], expected)


def test_a_policy_in_format_1_acts_as_it_was_trained_and_scored():
    arrays = {"activation": "relu", "head": "tanh", "noise": 0.1, "clip_actions": True}
    arrays |= {"weight_0": np.float32([[1]]), "bias_0": np.float32([0])}
    arrays |= {"action_low": np.int8([0]), "action_high": np.int8([10])}
    policy = Policy.from_arrays(upgrade.arrays({name: np.array(value) for name, value in arrays.items()}, 1))
    assert policy.act(np.float32([[np.arctanh(0.38)]])) == 6  # 6.9, cut
