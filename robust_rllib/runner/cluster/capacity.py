"""The cores and GPUs that a Ray cluster has for trials."""

import math
from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.spec.document import Resources

MAX_TRIALS_PER_GPU = 16  # each holds a CUDA context of several hundred MB


def training_nodes() -> list[dict[str, Any]]:
    """Those that are up and have cores for trials."""
    import ray

    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def gpu_share(resources: Resources) -> float:
    """The GPU fraction of a trial."""
    nodes = [node["Resources"] for node in training_nodes()]
    if resources.gpus != "auto":
        return resources.gpus
    # Every core must still get a trial, so GPUs are used only if every node has enough of them.
    share = min((node.get("GPU", 0) / math.ceil(node["CPU"] / resources.cpus) for node in nodes), default=0)
    return 1 / math.ceil(1 / share) if share >= 1 / MAX_TRIALS_PER_GPU else 0


def describe_capacity() -> str:
    cores = [node["Resources"]["CPU"] for node in training_nodes()]
    if not cores:
        return "No node of the cluster has cores for trials yet. They start when one joins."
    return f"Nodes that train: {len(cores):,}, with {sum(cores):,g} cores in all. Any that join are used too."


def check_capacity(resources: Resources) -> None:
    """On one machine, which cannot grow, a trial too large for it would wait for ever."""
    import ray

    have = ray.cluster_resources()
    if resources.cpus > have["CPU"] or (resources.gpus not in ("auto", 0) and not have.get("GPU")):
        raise InputError(
            f"resources: this machine has {have['CPU']:g} cores and {have.get('GPU', 0):g} GPUs, "
            "too few for one trial. Lower resources.cpus or resources.gpus."
        )
