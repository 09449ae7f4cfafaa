import itertools

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Discrete

from robust_rllib.environments.actions import ActionMap
from robust_rllib.policy.export import to_onnx
from robust_rllib.policy.policy import SQUASHED_HEADS, Policy, checked_policy

LOPSIDED = Box(np.float32([-2, 0, 10]), np.float32([2, 0.5, 30]))


@pytest.mark.parametrize(
    ("head", "activation", "space", "outputs", "clip"),
    [
        ("gaussian", "tanh", LOPSIDED, 3, True),
        ("gaussian", "tanh", LOPSIDED, 3, False),
        ("gaussian", "tanh", Box(-np.inf, np.inf, (2, 2), np.float64), 4, True),
        ("tanh", "relu", LOPSIDED, 3, True),
        ("tanh", "relu", Box(-1, 3, (), np.float32), 1, True),
        ("tanh_gaussian", "relu", LOPSIDED, 6, True),
        ("softmax", "tanh", Discrete(4), 4, True),
        ("greedy", "relu", Discrete(3, start=-1), 3, True),
    ],
)
def test_the_graph_gives_the_policys_own_actions(head, activation, space, outputs, clip, tmp_path):
    rng = np.random.default_rng(0)
    layers = [  # training hands over transposed views of torch's weights
        (rng.standard_normal(shape[::-1], np.float32).T / 2, rng.standard_normal(shape[1], np.float32) / 2)
        for shape in itertools.pairwise([5, 8, 7, outputs])
    ]
    policy = Policy(layers, activation, head, 0.3, ActionMap.of(space, head in SQUASHED_HEADS, clip))
    assert not policy.layers[0][0].flags.c_contiguous
    session = onnxruntime.InferenceSession(to_onnx(policy, {"env": "Toy-v0"}).SerializeToString())
    observations = rng.standard_normal((200, 5), np.float32) * 3
    (actions,), expected = session.run(["actions"], {"observations": observations}), policy.act(observations)
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(actions, expected, rtol=1e-5, atol=1e-5, strict=True)
    assert session.get_modelmeta().custom_metadata_map == {"env": "Toy-v0"}
    np.savez(tmp_path / "policy.npz", **policy.to_arrays())
    with np.load(tmp_path / "policy.npz") as stored:
        np.testing.assert_array_equal(checked_policy(dict(stored)).act(observations), expected, strict=True)
