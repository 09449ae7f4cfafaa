"""An encoder as a function of flat rows: in training, in acting, and as ONNX."""

import contextlib
import copy
import io
import logging
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from robust_rllib.environments.actions import NO_BOUND
from robust_rllib.environments.observations import fields_of, is_image
from robust_rllib.errors import InputError
from robust_rllib.networks.devices import as_tensor
from robust_rllib.networks.training import predict

OPSET = 18  # the oldest that torch writes


class _Unflatten(nn.Module):
    """Gives rows the structure of their space again. An image with bounds is scaled to [0, 1]."""

    def __init__(self, space: gym.Space) -> None:
        super().__init__()
        self._is_dict, self._fields = isinstance(space, spaces.Dict), fields_of(space) or {}
        self._inner = nn.ModuleList(map(_Unflatten, self._fields.values()))
        self._sizes = [spaces.flatdim(field) for field in self._fields.values()]
        self._shape = space.shape if isinstance(space, spaces.Box | spaces.MultiBinary) else (spaces.flatdim(space),)
        self._low, self._span = 0.0, 1.0
        if isinstance(space, spaces.Box) and is_image(space):
            low, high = float(space.low.min()), float(space.high.max())
            if -NO_BOUND < low < high < NO_BOUND:
                self._low, self._span = low, high - low

    def forward(self, rows: Tensor) -> Any:
        if self._fields:
            parts = [inner(part) for inner, part in zip(self._inner, rows.split(self._sizes, 1), strict=True)]
            return dict(zip(self._fields, parts, strict=True)) if self._is_dict else tuple(parts)
        values = rows.reshape(rows.shape[0], *self._shape)
        return values if (self._low, self._span) == (0, 1) else (values - self._low) / self._span


class RowEncoder(nn.Module):
    """It is also a Policy's `Encoder`, which follows training."""

    def __init__(self, space: gym.Space, network: nn.Module) -> None:
        super().__init__()
        self.inputs, self.unflatten, self.network = spaces.flatdim(space), _Unflatten(space), network

    def forward(self, rows: Tensor) -> Tensor:
        features = self.network(self.unflatten(rows))
        if not isinstance(features, Tensor) or features.ndim < 2 or features.shape[0] != rows.shape[0]:
            raise InputError(
                f"{type(self.network).__name__}.forward must return one tensor, with a row of features for each "
                f"observation. It returned {getattr(features, 'shape', type(features).__name__)}"
            )
        return features.flatten(1)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        device = next((parameter.device for parameter in self.parameters()), "cpu")
        return predict(self, as_tensor(rows, device)).cpu().numpy()

    def to_onnx(self) -> bytes:
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
                program = torch.onnx.export(
                    copy.deepcopy(self).cpu().eval(),
                    (torch.zeros(2, self.inputs),),
                    dynamic_shapes=({0: torch.export.Dim("batch")},),
                    opset_version=OPSET,
                    verbose=False,
                )
        except Exception as error:  # exporting runs the user's code
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"{type(self.network).__name__} cannot be exported to ONNX, as a policy is stored ({cause:.200}). "
                "Write its forward in torch operations alone, with no branch on the values or the number of its inputs"
            ) from error
        assert program
        model = program.model_proto
        for described in (
            model.graph,
            *model.graph.node,
            *model.graph.value_info,
            *model.graph.input,
            *model.graph.output,
        ):
            del described.metadata_props[:]  # stack traces, with this machine's paths
        return model.SerializeToString()
