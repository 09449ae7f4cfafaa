"""The script in cluster/slurm/, on a real Slurm."""

from pathlib import Path

import pytest
from command import trial_runs
from slurm import Slurm

from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

SCRIPT = Path(__file__).parents[2] / "cluster/slurm/array.sbatch"
# The environment notes its process. Where `hold` exists, it crawls from step 300 on, which `run`'s check never reaches.
HELD = """\
import os, pathlib, subprocess, time
import gymnasium as gym


class Held(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 301:
            pathlib.Path(f"process-{os.environ['SLURM_JOB_ID']}-{os.getpid()}").touch()
            simulator = subprocess.Popen(["sleep", "1000"])
            simulator.terminate()
            simulator.wait()
        if self.steps > 300 and os.path.exists(f"hold-{os.environ['SLURM_ARRAY_TASK_ID']}"):
            pathlib.Path("held").touch()
            time.sleep(0.05)
        return super().step(action)
"""
STUDY = """\
seeds: 4
checkpoint_seconds: 10000
base:
  env: CartPole-v1
  wrappers: [{type: "held:Held"}]
  env_steps: 4000
  evaluation: {episodes: 1}
  algorithm: {type: ppo, train_batch_size: 100, num_envs: 1, policy_steps: 1, value_steps: 1}
"""


@pytest.mark.slow
def test_an_array_with_a_cancelled_task_ends_with_one_record_and_one_run_for_each_trial(write, tmp_path):
    path, store = write(STUDY), Store(str(tmp_path / "results"))
    write(HELD, "held.py")
    (tmp_path / "hold-1").touch()
    (scratch := tmp_path / ("scratch" * 15)).mkdir()
    (scratch / "ray").touch()  # as good as another user's folder

    def logs():
        return "".join(each.read_text() for each in sorted(tmp_path.glob("robust-rllib-*.out")))

    with Slurm() as slurm:
        slurm.env["TMPDIR"] = str(scratch)

        def submit(tasks):
            return slurm("sbatch", "--parsable", "--array", tasks, "--cpus-per-task=1", SCRIPT, 2, path, cwd=tmp_path)

        first = submit("0-1")
        slurm.until(lambda: (tmp_path / "held").exists() or not slurm("squeue", "--noheader"))
        slurm("scancel", "--full", "--signal=TERM", f"{first}_1")  # to every process, as a time limit does
        slurm.until(lambda: "Stopping" in logs() or not slurm("squeue", "--noheader"))
        slurm("scancel", f"{first}_1")
        assert slurm.end_of(f"{first}_1")[0] == "CANCELLED"
        assert "2 trials are not finished" in logs(), logs()
        [saved] = store.checkpointed_ids()
        assert 300 < store.checkpoints(saved).steps()[-1] < 4000
        assert not store.failures([saved])

        (tmp_path / "hold-1").unlink()
        second = submit("1")
        assert [slurm.end_of(job) for job in (f"{first}_0", f"{second}_1")] == [("COMPLETED", "0:0")] * 2, logs()

    plan = Plan(load_experiment(path), store)
    assert len(plan.records) == len(store.finished_ids()) == logs().count(": return ") == 4
    assert list(store.curve(saved)["env_steps"]) == list(range(100, 4001, 100))
    _, runs = trial_runs(store.files.folder, "study")
    assert sorted((run.data.tags["trial_id"], run.info.status) for run in runs) == [
        (key, "FINISHED") for key in sorted(plan.ids)
    ]
    table = store.files.read("reports/study/trials.csv").decode()
    assert all(key in table for key in plan.ids)
    assert len(list(tmp_path.glob("process-*"))) == 3  # each job trained on its one core
    assert not [each for each in scratch.iterdir() if each.is_dir()]
    assert not store.files.names("running")
