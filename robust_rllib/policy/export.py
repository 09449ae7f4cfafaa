"""A policy's deterministic actions as an ONNX graph, which runs without Ray or this package."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from gymnasium.spaces import Box
from onnx import helper, numpy_helper

from robust_rllib.environments.scales import Standard
from robust_rllib.policy.encoder import Encoder
from robust_rllib.policy.policy import SQUASHED_HEADS, Policy

INPUT, OUTPUT = "observations", "actions"
OPSET, IR_VERSION = 17, 8  # those of ONNX 1.12, so that older runtimes load a perceptron too


class _Chain:
    """Operators applied one after another to `value`."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.value, self.opset, self.ir_version = INPUT, OPSET, IR_VERSION
        self._names = (f"value_{number}" for number in itertools.count())

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Each operand is a value's name, or a constant. Returns the result's name."""
        inputs = []
        for operand in operands:
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.asarray(operand), next(self._names)))
            inputs.append(operand if isinstance(operand, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(operator, inputs, [next(self._names)], **attributes))
        return self.nodes[-1].output[0]

    def then(self, operator: str, *constants: Any, **attributes: Any) -> None:
        self.value = self.apply(operator, self.value, *constants, **attributes)

    def columns(self, value: str, which: slice) -> str:
        return self.apply("Slice", value, *(np.array([each], np.int64) for each in (which.start, which.stop, 1)))


def _add_encoder(chain: _Chain, encoder: Encoder) -> None:
    model = onnx.compose.add_prefix(onnx.load_from_string(encoder.to_onnx()), "encoder_")
    graph = model.graph
    chain.nodes += [helper.make_node("Identity", [chain.value], [graph.input[0].name]), *graph.node]
    chain.constants += graph.initializer
    chain.value, chain.opset, chain.ir_version = graph.output[0].name, model.opset_import[0].version, model.ir_version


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
    chain.then("Max", -np.asarray(standard.limit, np.float32))
    chain.then("Min", np.asarray(standard.limit, np.float32))


def _add_categories(chain: _Chain, policy: Policy) -> None:
    space = policy.actions.space
    if policy.mask:
        forbidden = chain.apply("Equal", chain.columns(INPUT, policy.mask), np.float32(0))
        chain.value = chain.apply("Where", forbidden, np.float32(-np.inf), chain.value)
    best = [chain.apply("ArgMax", chain.columns(chain.value, entry), axis=1) for entry in policy.actions.entries]
    chain.value = chain.apply("Concat", *best, axis=1)
    chain.then("Reshape", np.array([-1, *(space.shape or ())], np.int64))
    chain.then("Add", np.asarray(getattr(space, "start", 0), np.int64))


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
    if policy.encoder:
        _add_encoder(chain, policy.encoder)
    _add_network(chain, policy)
    if isinstance(space, Box):
        _add_box_actions(chain, policy, space)
    else:
        _add_categories(chain, policy)
    action_type = helper.np_dtype_to_tensor_dtype(np.dtype(space.dtype))
    chain.then("Cast", to=action_type)
    chain.nodes[-1].output[0] = OUTPUT
    graph = helper.make_graph(
        chain.nodes,
        "policy",
        [helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, ["batch", policy.inputs])],
        [helper.make_tensor_value_info(OUTPUT, action_type, ["batch", *(space.shape or ())])],
        chain.constants,
    )
    opsets = [helper.make_opsetid("", chain.opset)]
    model = helper.make_model(graph, producer_name="robust-rllib", opset_imports=opsets, ir_version=chain.ir_version)
    helper.set_model_props(model, dict(metadata))
    onnx.checker.check_model(model, full_check=True)
    return model
