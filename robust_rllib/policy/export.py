"""A policy's deterministic actions as an ONNX graph, which runs without Ray or this package."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from gymnasium.spaces import Box, Discrete
from onnx import helper, numpy_helper

from robust_rllib.policy.policy import SQUASHED_HEADS, Policy
from robust_rllib.scales import STANDARD_LIMIT, Standard

INPUT, OUTPUT = "observations", "actions"
OPSET, IR_VERSION = 17, 8  # those of ONNX 1.12, so that older runtimes load the file too


class _Chain:
    """Operators applied one after another to a single value."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (f"value_{number}" for number in itertools.count())

    def then(self, operator: str, *constants: Any, **attributes: Any) -> None:
        tensors = [numpy_helper.from_array(np.asarray(constant), next(self._names)) for constant in constants]
        value = self.nodes[-1].output[0] if self.nodes else INPUT
        self.constants += tensors
        inputs = [value, *(tensor.name for tensor in tensors)]
        self.nodes.append(helper.make_node(operator, inputs, [next(self._names)], **attributes))


def _add_network(chain: _Chain, policy: Policy) -> None:
    layers = list(policy.layers)
    if policy.head == "tanh_gaussian":  # the second half of the outputs only spreads the samples
        weight, bias = layers[-1]
        layers[-1] = np.split(weight, 2, -1)[0], np.split(bias, 2, -1)[0]
    for depth, (weight, bias) in enumerate(layers):
        if depth:
            chain.then(policy.activation.capitalize())
        chain.then("Gemm", weight.astype(np.float32), bias.astype(np.float32))


def _add_standard(chain: _Chain, standard: Standard) -> None:
    chain.then("Sub", standard.centre)
    chain.then("Div", standard.scale)
    chain.then("Clip", np.float32(-STANDARD_LIMIT), np.float32(STANDARD_LIMIT))


def _add_box_actions(chain: _Chain, policy: Policy, space: Box) -> None:
    actions = policy.actions
    chain.then("Reshape", np.array([-1, *space.shape], np.int64))
    if policy.head in SQUASHED_HEADS:
        chain.then("Tanh")
    chain.then("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(actions.arithmetic)))
    if actions.stretch is not None:
        chain.then("Mul", actions.stretch)
        chain.then("Add", actions.centre)
    if actions.rounds:
        chain.then("Round")
    if actions.limits:
        chain.then("Max", actions.limits[0])
        chain.then("Min", actions.limits[1])


def to_onnx(policy: Policy, metadata: Mapping[str, str]) -> onnx.ModelProto:
    """Maps raw float32 `observations` of shape (batch, size) to the `actions` that the environment executes."""
    chain, space = _Chain(), policy.actions.space
    if policy.standard:
        _add_standard(chain, policy.standard)
    _add_network(chain, policy)
    if isinstance(space, Discrete):
        chain.then("ArgMax", axis=1, keepdims=0)
        chain.then("Add", np.int64(space.start))
    else:
        assert isinstance(space, Box)
        _add_box_actions(chain, policy, space)
    action_type = helper.np_dtype_to_tensor_dtype(np.dtype(space.dtype))
    chain.then("Cast", to=action_type)
    chain.nodes[-1].output[0] = OUTPUT
    graph = helper.make_graph(
        chain.nodes,
        "policy",
        [helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, ["batch", len(policy.layers[0][0])])],
        [helper.make_tensor_value_info(OUTPUT, action_type, ["batch", *(space.shape or ())])],
        chain.constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, producer_name="robust-rllib", opset_imports=opsets, ir_version=IR_VERSION)
    helper.set_model_props(model, dict(metadata))
    onnx.checker.check_model(model, full_check=True)
    return model
