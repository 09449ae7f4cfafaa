"""The part of a policy that reads an observation ahead of its perceptron."""

import os
from functools import cached_property
from typing import Any, Protocol

import numpy as np


def without_telemetry() -> None:
    """Call it before ONNX Runtime is imported, which reports to its makers by default."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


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
        without_telemetry()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a trial has one core
        return onnxruntime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])

    @property
    def inputs(self) -> int:
        return self._session.get_inputs()[0].shape[1]

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._session.get_inputs()[0].name: rows})[0]

    def to_onnx(self) -> bytes:
        return self._graph
