"""ONNX Runtime, which runs stored encoders and training's tanh."""

import os
from typing import Any

#: The graph `y = Tanh(x)` over a vector of floats. Importing onnx to write it would take a second.
TANH = bytes.fromhex(
    "08083a3a0a0e0a0178120179220454616e683a00120474616e685a100a0178120b0a09080112050a0312016e"
    "62100a0179120b0a09080112050a0312016e42040a001011"
)


def without_telemetry() -> None:
    """Call it before ONNX Runtime is imported, which reports to its makers by default."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def session_of(graph: bytes) -> Any:
    without_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a trial has one core
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
