"""The part of a policy that reads an observation ahead of its perceptron."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np

from robust_rllib.policy.onnx_runtime import session_of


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
