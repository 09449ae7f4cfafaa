"""Training from a user's own process, with the parts that it defines."""

import subprocess
import sys
import zipfile

import pytest
from cells import SHRINK, WALK

PRELUDE = """
import dataclasses, enum, functools, os, signal, threading, warnings
import gymnasium as gym
import numpy as np
from robust_rllib import *
"""
STUDY = """
study = {
    "name": "walk",
    "base": {
        "env": "Walk-v0",
        "env_steps": 400,
        "evaluation": {"episodes": 1},
        "algorithm": {"type": "ppo", "train_batch_size": 200, "policy_steps": 1, "value_steps": 1},
        "corrector": {"type": Shrink},
    },
}
"""


def script(folder, *cells):
    """It has no `if __name__ == "__main__"`. Returns its output."""
    (folder / "script.py").write_text("\n".join([PRELUDE, WALK, SHRINK, STUDY, *cells]))
    ran = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, timeout=900)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.mark.slow
def test_run_works_twice_in_a_row_follows_an_edit_and_leaves_the_process_as_it_was(tmp_path):
    script(
        tmp_path,
        """
import ray, ray.tune, mlflow
def state():
    return dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
before = state()
assert list(run(study).trials["return"]) == [20]
assert state() == before and not ray.is_initialized()
STEP = 3.0
assert plan(study).summary["outdated"] == 1 and 'redo="outdated"' in repr(plan(study))
results = []
(thread := threading.Thread(target=lambda: results.append(run(study, redo="outdated")))).start()
thread.join()
assert list(results[0].trials["return"]) == [60] and plan(study).summary["outdated"] == 0
assert evaluate(study).returns == [60]
assert not bundle(study).notes
""",
    )
    zipfile.ZipFile(tmp_path / "walk.zip").extractall(tmp_path / "sent")
    command = "python notebook_parts.py run walk.yaml --set 'seeds=[0]'"
    assert command in (tmp_path / "sent/README.md").read_text()
    again = command.replace("python", sys.executable)
    assert "return 60" in subprocess.check_output(again, shell=True, cwd=tmp_path / "sent/experiment", text=True)


@pytest.mark.slow
def test_the_users_own_ray_is_used_and_left_running_and_an_interrupted_run_carries_on(tmp_path):
    output = script(
        tmp_path,
        """
import ray, time
ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=200_000_000)
node, DRIVER = ray.get_runtime_context().get_node_id(), os.getpid()

class Interrupting(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 301 and not os.path.exists("sent"):
            os.mkdir("sent")
            os.kill(DRIVER, signal.SIGINT)
        if self.steps > 300 and not os.path.exists("stopped"):
            time.sleep(0.05)
        return super().step(action)

study["base"] |= {"env_steps": 4000, "wrappers": [{"type": Interrupting}]}
study["base"]["algorithm"]["num_envs"] = 1
try:
    run(study)
except KeyboardInterrupt:
    os.mkdir("stopped")
assert plan(study).summary["begun"] == 1
assert list(run(study).curves()["env_steps"]) == list(range(200, 4001, 200))
assert ray.get_runtime_context().get_node_id() == node and ray.get(ray.remote(lambda: 1).remote()) == 1
""",
    )
    assert "Stopping" in output


@pytest.mark.slow
def test_a_configs_remote_runners_get_what_the_script_defines_or_say_why_not(tmp_path):
    script(
        tmp_path,
        """
import pytest, ray
from ray.rllib.algorithms.ppo import PPOConfig
ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200_000_000)
ours = PaperPPOConfig().training(train_batch_size=400, policy_steps=1, value_steps=1)
rllibs = PPOConfig().training(train_batch_size_per_learner=200, num_epochs=1)
for config in (ours, rllibs):
    config = config.environment("Walk-v0").env_runners(num_env_runners=1)
    algorithm = with_rewards(config, corrector={"type": "__main__:Shrink"}).build_algo()
    assert algorithm.train()["env_runners"]["episode_return_mean"] == 20
    algorithm.stop()
STEP = threading.Lock()
with pytest.raises(InputError, match="it uses `STEP`, which cannot be pickled"):
    ours.build_algo()
""",
    )
