"""The cores that a Ray cluster has for trials."""

from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.spec.experiment_file import Resources


def training_nodes() -> list[dict[str, Any]]:
    """Those that are up and have cores for trials."""
    import ray

    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def describe_capacity() -> str:
    cores = [node["Resources"]["CPU"] for node in training_nodes()]
    if not cores:
        return "No node of the cluster has cores for trials yet. They start when one joins."
    return f"Nodes that train: {len(cores):,}, with {sum(cores):,g} cores in all. Any that join are used too."


def check_capacity(resources: Resources) -> None:
    """On one machine, which cannot grow, a trial too large for it would wait for ever."""
    import ray

    have = ray.cluster_resources()
    if resources.cpus > have["CPU"]:
        raise InputError(
            f"resources: this machine has {have['CPU']:g} cores, too few for one trial. Lower resources.cpus."
        )
