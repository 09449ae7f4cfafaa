"""The Ray that a run starts for itself, and what it takes of the machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from robust_rllib.runner import allocation, local_ray

PROGRAM = """\
import psutil
from robust_rllib.runner.cluster import connected

with connected(None):
    import ray

    @ray.remote
    class Actor:
        def workers(self):
            # The raylet's children, but for its agents.
            titles = (" ".join(each.cmdline()) for each in psutil.Process().parent().children())
            return sum("agent" not in title.lower() for title in titles)

    print(ray.get(Actor.remote().workers.remote()))
"""


@pytest.mark.slow
def test_a_local_ray_starts_only_the_workers_that_are_used():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["1"]


@pytest.mark.parametrize(
    ("variables", "cores"),
    [
        ({}, 8),
        ({"SLURM_CPUS_PER_TASK": "2", "SLURM_CPUS_ON_NODE": "6"}, 2),
        ({"SLURM_CPUS_ON_NODE": "6"}, 6),
        ({"SLURM_CPUS_ON_NODE": "6", "SLURM_STEP_NUM_TASKS": "6"}, 1),
        ({"SLURM_CPUS_ON_NODE": "64"}, 8),
        ({"SLURM_CPUS_PER_TASK": ""}, 8),
    ],
)
def test_a_run_takes_the_cores_that_slurm_gave_it(monkeypatch, variables, cores):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr(os, "environ", variables)
    assert allocation.cores() == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux binds a process to cores")
def test_a_run_takes_the_cores_that_it_is_bound_to():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        assert allocation.cores() == 1
    finally:
        os.sched_setaffinity(0, before)


@pytest.mark.parametrize(
    ("variables", "may"),
    [({}, True), ({"SLURM_JOB_ID": "1"}, False), ({"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0"}, True)],
)
def test_a_job_that_asked_for_no_gpu_takes_none(monkeypatch, variables, may):
    monkeypatch.setattr(os, "environ", variables)
    assert allocation.may_use_gpus() == may


def test_rays_folder_is_new_and_short_whatever_tmpdir_is(monkeypatch, tmp_path):
    (long := tmp_path / ("scratch" * 9)).mkdir()
    monkeypatch.setenv("RAY_TMPDIR", str(long))
    monkeypatch.setattr("tempfile.tempdir", str(long))
    with local_ray._new_folder() as first, local_ray._new_folder() as second:
        assert first != second and len(str(Path(first).parent)) <= local_ray.MAX_PARENT_BYTES
