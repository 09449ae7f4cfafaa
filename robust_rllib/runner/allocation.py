"""What this process was given of its machine. Ray would count all the cores and GPUs that the machine has."""

import os

_SLURMS_CORES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
_GIVEN_GPUS = ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS")


def in_slurm() -> bool:
    return "SLURM_JOB_ID" in os.environ


def _count(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def cores() -> int:
    """The fewest of: those that it is bound to, its container's quota, and Slurm's count, which need not bind it."""
    import joblib

    counts = [joblib.cpu_count(), *map(_count, _SLURMS_CORES)]
    if _count("SLURM_STEP_NUM_TASKS") > 1:  # they share the node's cores, by default one each
        counts.append(_count("SLURM_CPUS_PER_TASK") or 1)
    return min(filter(None, counts))


def may_use_gpus() -> bool:
    """Ray keeps to CUDA_VISIBLE_DEVICES. A Slurm job that asked for no GPU lacks that, and may see other jobs'."""
    return not in_slurm() or any(name in os.environ for name in _GIVEN_GPUS)
