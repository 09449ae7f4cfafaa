import subprocess
import sys

import pytest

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
