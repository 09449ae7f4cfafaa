"""Stopping and starting when things are slow."""

import signal
import subprocess
import sys

import pytest
from command import interrupt

from robust_rllib.store.store import Store

QUICK = "base: {env: CartPole-v1, env_steps: 400, algorithm: {type: ppo, train_batch_size: 400}}"
RAY_TIMES_OUT = """\
import ray
def init(*arguments, **keywords):
    raise Exception("The current node timed out during startup.")
ray.init = init
from robust_rllib.cli import main
main()
"""


@pytest.mark.slow
def test_sigterm_saves_an_iteration_that_outlasts_tunes_patience(write, tmp_path):
    """Tune waits ten seconds. The signal comes with twenty to go, after more steps than `run`'s check takes."""
    sign = tmp_path / "slow"
    path = write(f"""\
checkpoint_seconds: 1000
base:
  env: "toys:Slow-v0"
  env_kwargs: {{sign: {sign}, quick: 300, pause: 0.2}}
  env_steps: 4000
  algorithm: {{type: ppo, train_batch_size: 400, num_envs: 1}}
""")
    status, output = interrupt(["run", path, "--storage", tmp_path], sign.exists, signal.SIGTERM)
    assert status == 1
    assert "finishes its iteration" in output
    store = Store(str(tmp_path))
    [trial_id] = store.checkpointed_ids()
    assert list(store.curve(trial_id)["env_steps"]) == [400]
    assert not list(tmp_path.glob("running/*"))


def test_a_ray_that_does_not_start_is_an_error_with_a_remedy(write, tmp_path):
    arguments = ["run", write(QUICK), "--storage", str(tmp_path)]
    slow = subprocess.run([sys.executable, "-c", RAY_TIMES_OUT, *arguments], capture_output=True, text=True)
    assert slow.returncode == 1
    assert slow.stderr.startswith("Error: Ray did not start on this machine")
    assert "Traceback" not in slow.stderr
    assert "timed out during startup" in slow.stderr
