"""Optimisation pieces common to every network."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from robust_rllib.networks.full_batch import FullBatch, Loss
from robust_rllib.networks.mlp import Mlp

# Too small to move a weight, and too large to decay to a subnormal number between two sweeps.
_NEGLIGIBLE_MOMENT = 1e-32
_STEPS_BETWEEN_SWEEPS = 100


class _Adam(torch.optim.Adam):
    """Calls torch's fused kernel directly: at these sizes the bookkeeping around it takes longer than it does."""

    _steps = 0
    # torch hides these from its compiler, and takes a second to import that for the purpose.
    add_param_group = inspect.unwrap(torch.optim.Adam.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Adam.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Adam.load_state_dict)

    def step(self, closure: Any = None) -> Any:
        if self._optimizer_step_pre_hooks or self._optimizer_step_post_hooks:
            return self.profile_hook_step(_Adam._step)(self, closure)
        return self._step(closure)

    step.hooked = True  # type: ignore[attr-defined]  # or torch would always wrap it so

    def _step(self, closure: Any) -> Any:
        loss = closure and closure()
        for group, each in ((own, each) for own in self.param_groups for each in own["params"]):
            if each.grad is None:
                continue
            state, (beta1, beta2) = self.state[each], group["betas"]
            if not state:
                state.update(step=each.new_zeros(()), exp_avg=torch.zeros_like(each), exp_avg_sq=torch.zeros_like(each))
            torch._fused_adam_(
                [each.data],
                [each.grad],
                [state["exp_avg"]],
                [state["exp_avg_sq"]],
                [],
                [state["step"].add_(1)],
                lr=group["lr"],
                beta1=beta1,
                beta2=beta2,
                weight_decay=group["weight_decay"],
                eps=group["eps"],
                amsgrad=False,
                maximize=group["maximize"],
            )
        self._steps += 1
        if self._steps % _STEPS_BETWEEN_SWEEPS == 0:
            self._sweep()
        return loss

    def _sweep(self) -> None:
        """Zeroes vanishing moments. A dead ReLU's would stay subnormal, which is slow on Intel's processors."""
        for state in self.state.values():
            for moment in state["exp_avg"], state["exp_avg_sq"]:
                moment.masked_fill_(moment.abs() < _NEGLIGIBLE_MOMENT, 0)


def adam(parameters: Iterable[Tensor], lr: float, eps: float = 1e-8) -> torch.optim.Adam:
    return _Adam(parameters, lr=lr, eps=eps, fused=True)


def gradients_of(losses: Sequence[Tensor], parameters: Sequence[Tensor]) -> Sequence[Tensor | None]:
    """`torch.autograd.grad` with `allow_unused`, but without its checks, which take a fortieth of DQN's step."""
    ones, engine = tuple(map(torch.ones_like, losses)), torch.autograd.Variable._execution_engine
    return engine.run_backward(tuple(losses), ones, False, False, tuple(parameters), True, accumulate_grad=False)


def _of_error(targets: Tensor, value: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor]) -> Loss:
    """The loss of a network with one output against a target per row."""
    column = targets[:, None]
    return Loss(lambda out, rows: value(out - column[rows]).sum(), lambda out, rows: slope(out - column[rows]))


def squared_error(targets: Tensor) -> Loss:
    return _of_error(targets, torch.square, lambda error: error.mul_(2))


def huber_error(targets: Tensor, delta: float) -> Loss:
    """Half the squared error up to `delta`, and linear beyond it."""

    def slope(error: Tensor) -> Tensor:
        return error.clamp(-delta, delta)

    return _of_error(targets, lambda error: slope(error) * (error - slope(error) / 2), slope)


def absolute_error(targets: Tensor) -> Loss:
    return _of_error(targets, torch.abs, torch.sign)


def fit(net: Mlp, optimizer: torch.optim.Optimizer, inputs: Tensor, loss: Loss, steps: int) -> float:
    """Returns the mean loss after the steps."""
    batch = FullBatch(net, inputs)
    for _ in range(steps):
        batch.gradient(loss)
        optimizer.step()
    return batch.mean(loss)


def training_state(net: torch.nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """A copy of the weights and the optimiser's moments, as arrays that load on any device."""

    def arrays(tensors: dict[str, Tensor]) -> dict[str, Any]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}

    moments = optimizer.state_dict()["state"]
    return {"weights": arrays(net.state_dict()), "moments": {key: arrays(moments[key]) for key in moments}}


def load_training_state(net: torch.nn.Module, optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    def tensors(arrays: dict[str, Any]) -> dict[str, Tensor]:
        return {name: torch.tensor(array) for name, array in arrays.items()}

    net.load_state_dict(tensors(state["weights"]))
    moments = {key: tensors(arrays) for key, arrays in state["moments"].items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
