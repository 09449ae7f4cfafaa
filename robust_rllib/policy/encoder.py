"""The network that reads an observation ahead of a policy's perceptron. It is stored and run as an ONNX graph."""

import os
from functools import cached_property
from typing import Any, Protocol

import numpy as np


def without_telemetry() -> None:
    """Call it before ONNX Runtime is imported, which reports to its makers by default."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def session_of(graph: bytes) -> Any:
    without_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a trial has one core
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class Encoder(Protocol):
    @property
    def inputs(self) -> int: ...

    def encode(self, rows: np.ndarray) -> np.ndarray: ...

    def to_onnx(self) -> bytes: ...


class StoredEncoder:
    """An ONNX graph. It needs no pickle and none of the user's code, so a later edit to that cannot change it."""

    def __init__(self, graph: bytes) -> None:
        self._graph = graph

    @cached_property
    def _session(self) -> Any:
        return session_of(self._graph)

    @property
    def inputs(self) -> int:
        return self._session.get_inputs()[0].shape[1]

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._session.get_inputs()[0].name: rows})[0]

    def to_onnx(self) -> bytes:
        return self._graph


def _refuse_reaching_out(message: Any) -> None:
    """In an ONNX graph, a tensor can lie in any file. No stored encoder's does."""
    if getattr(message, "external_data", None):
        raise ValueError("its encoder reads another file")
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                _refuse_reaching_out(inner)


def require_self_contained(graph: bytes) -> None:
    import onnx  # it takes a second

    _refuse_reaching_out(onnx.load_from_string(graph))
