"""Which trials get a GPU. None is used before a real kernel has run on it."""

import itertools
import math
import os
from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.runner.nodes import ask_nodes, training_nodes
from robust_rllib.spec.algorithms import NETWORKS

MAX_TRIALS_PER_GPU = 16  # each holds a CUDA context of several hundred MB
LARGE_STEP = 2**25  # weights between hidden layers, times rows: a GPU gained at twice that, and not at half
PATIENCE_SECONDS = 60


def gains_from_gpu(algorithm: Any) -> bool:
    """By an algorithm's settings. Nothing is assumed of a user's network."""
    row = NETWORKS.get(algorithm.network.type)
    weights = sum(math.prod(widths) for widths in itertools.pairwise(algorithm.hidden))
    rows = getattr(algorithm, "minibatch_size", None) or algorithm.train_batch_size
    return bool(row and row.suits_gpu) or weights * rows >= LARGE_STEP


def kernel_problem(device: str = "cuda") -> str | None:
    """A GPU can be listed, and even "available", while the driver or this build of torch cannot run on it."""
    import torch

    try:
        weights = torch.ones(1, 1, 2, 2, device=device, requires_grad=True)
        features = torch.conv2d(torch.ones(1, 1, 3, 3, device=device), weights)[0, 0]
        (gradient,) = torch.autograd.grad((features @ features).sum(), weights)
        return None if (gradient == 64).all() else "a test kernel gave a wrong result"
    except Exception as error:  # torch raises several kinds
        return f"{type(error).__name__}: {error}".partition("\n")[0][:200]


def check_share(share: float, can_grow: bool) -> None:
    """Refuses an explicit share that the nodes which are up cannot honour. Any that join are checked as they train."""
    remedy = "Set resources.gpus to auto or 0"
    nodes = training_nodes()
    equipped = [node for node in nodes if node["Resources"].get("GPU")]
    if not equipped and (nodes or not can_grow):
        raise InputError(
            f"resources.gpus is {share:g}, but no node that trains has a GPU. {remedy}, or add one that has."
        )
    for address, answer in ask_nodes(kernel_problem, equipped, PATIENCE_SECONDS, num_gpus=share, max_calls=1):
        if problem := "the process died" if isinstance(answer, Exception) else answer:
            raise InputError(f"resources.gpus is {share:g}, but {unusable(address, problem)}. {remedy}.")


def unusable(address: str, problem: str) -> str:
    return f"torch cannot run on the GPU of the Ray node at {address} ({problem}). Check its driver and torch's build"


class _Holder:
    def gpu(self) -> str:
        import ray

        return str(ray.get_gpu_ids()[0])


class NodeGpu:
    """`gpus: auto`, in an actor: a share of a GPU on its own node, if that has one to spare.

    Were it part of the trial's request, a node without a GPU would get no trials. Make it before torch is imported.
    """

    def __init__(self, cpus: int) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.share, self.problem = 0.0, None
        here = ray.get_runtime_context().get_node_id()
        have = next(node["Resources"] for node in training_nodes() if node["NodeID"] == here)
        if not have.get("GPU"):
            return
        trials = min(MAX_TRIALS_PER_GPU, math.ceil(have["CPU"] // cpus / have["GPU"]))
        share, there = math.floor(1000 / trials) / 1000, NodeAffinitySchedulingStrategy(here, soft=False)
        self._holder = ray.remote(num_cpus=0, num_gpus=share, scheduling_strategy=there)(_Holder).remote()
        address = ray.util.get_node_ip_address()
        try:
            os.environ["CUDA_VISIBLE_DEVICES"] = ray.get(self._holder.gpu.remote(), timeout=PATIENCE_SECONDS)
        except ray.exceptions.RayError:
            self.problem = f"the GPUs of the Ray node at {address} are taken"
        else:
            self.problem = (problem := kernel_problem()) and unusable(address, problem)
        if self.problem:
            ray.kill(self._holder)
        else:
            self.share = share
