"""Faults on a head with two worker nodes. `make scenarios` runs them."""

import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest
from jobs import EVALUATION, ITERATION, REPLAYED, Job, runs_of, shell, until

pytestmark = pytest.mark.scenario
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a disk")


@pytest.mark.parametrize("method", ["GDRC", "ADER"])
def test_a_worker_node_is_killed(cluster, study, method):
    study = study(only=[f"method={method}"])
    job = study.submit()
    study.wait_for_steps(job)
    [host] = study.steps_by_node()
    cluster.stop(next(name for name in cluster.hosts if cluster.hosts[name] == host), abruptly=True)
    assert "goes back to its last checkpoint" in job.ends("succeeded")
    assert len(study.steps_by_node()) == 2
    study.check(resumed=1)


def test_a_trial_outlives_more_losses_than_it_has_retries_while_it_gets_further(study):
    study = study(only=["method=ADER"], sets=["env_kwargs.dies_after=2500", "env_kwargs.pause=0.002"])
    assert study.submit().ends("succeeded").count("goes back to its last checkpoint") == 4
    study.check(resumed=4)


def test_the_driver_is_killed(cluster, study):
    study = study()
    job = study.submit()
    study.wait_for_steps(job)
    family = psutil.Process(cluster.processes["head"].pid).children(recursive=True)
    [driver] = [process for process in family if process.cmdline()[1:4] == ["-m", "robust_rllib", "run"]]
    driver.kill()
    job.ends("failed")
    counts = json.loads(study.command("plan", "--json").stdout)
    assert (counts["finished"], counts["begun"], counts["failed"]) == (0, 2, 0)
    study.submit().ends("succeeded")
    study.check(resumed=2)


def test_the_job_is_stopped(cluster, study):
    study = study(sets=["checkpoint_seconds=1000", "env_steps=16000"])
    job = study.submit()
    until(lambda: sum(steps > ITERATION for steps in study.steps_by_node().values()) == 2)
    assert shell(cluster, "ray", "job", "stop", job.id).returncode == 0
    assert "The same command carries on" in job.ends("was stopped")
    study.submit().ends("succeeded")
    study.check(lost=2 * REPLAYED)


def test_the_head_is_restarted(cluster, study):
    study = study()
    job = study.submit()
    study.wait_for_steps(job)
    cluster.stop("head", abruptly=True)
    job.process.wait(120)
    for name in ("worker-1", "worker-2"):
        cluster.stop(name, abruptly=True)  # Ray's workers cannot join a new head
    cluster.start_head()
    for name in ("worker-1", "worker-2"):
        cluster.start_worker(name)
    study.submit().ends("succeeded")
    study.check(resumed=2)


@pytest.mark.parametrize("when", ["from the start", "midway"])
def test_mlflow_is_down(cluster, study, when):
    study = study()
    job = study.submit() if when == "midway" else None
    if job:
        until(lambda: sum("observed_error" in run.data.metrics for run in study.runs()[1]) == 2)
    cluster.stop("mlflow", abruptly=True)
    assert "`robust-rllib sync` fills it in" in (job or study.submit()).ends("succeeded")
    cluster.start_mlflow()
    assert study.command("sync").returncode == 0
    study.check()


def test_mlflows_database_is_deleted(cluster, study):
    study = study(sets=["env_steps=3000"])
    study.submit().ends("succeeded")
    cluster.stop("mlflow")
    (cluster.folder / "mlflow.db").unlink()
    cluster.start_mlflow()
    assert study.runs()[1] == []
    assert study.command("sync").returncode == 0
    study.check()


def test_a_checkpoint_is_cut_short(cluster, study):
    study = study(only=["method=ADER"], sets=["env_steps=16000"])
    job = study.submit()
    study.wait_for_steps(job, 3 * ITERATION)
    shell(cluster, "ray", "job", "stop", job.id)
    job.ends("was stopped")
    _, newest = sorted(Path(study.storage).glob("checkpoints/*/*.zip"))
    os.truncate(newest, newest.stat().st_size // 2)
    assert f"checkpoint {newest} is damaged" in study.submit().ends("succeeded")
    study.check(resumed=1)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@needs_root
def test_the_disk_fills(study, small_disk):
    study = study(storage=small_disk, seeds=2)
    job, later = study.submit(), [trial for trial in study.trials if trial.seed == 1]
    until(lambda: len(study.store.finished_ids()) == 2 and all(map(study.saved_steps, later)))
    finished = study.store.finished_ids()
    files = {path: path.read_bytes() for path in small_disk.glob("*/*.*") if path.stem in finished}
    filler = subprocess.Popen(
        ["sh", "-c", 'while :; do cat /dev/zero >>"$0" 2>&-; sleep 0.02; done', small_disk / "filler"]
    )
    try:
        assert "Stopping: the disk is full" in job.ends("failed")
    finally:
        filler.kill()
        filler.wait()
    (small_disk / "filler").unlink()
    assert study.store.finished_ids() == finished
    study.submit().ends("succeeded")
    assert len(files) == 6
    assert all(path.read_bytes() == content for path, content in files.items())
    study.check(resumed=2)


def test_one_trial_always_crashes(cluster, tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "crash.yaml").write_text("""\
base: {env: "toys:Aim-v0", env_steps: 400, algorithm: {type: ppo, train_batch_size: 400}}
axes:
  sensor:
    crashes: {env_kwargs: {fault: exit}}
    sound: {algorithm: {gamma: {grid: [0.5, 0.6, 0.7]}}}
""")
    arguments = ["crash.yaml", "--storage", tmp_path / "results"]
    output = Job(cluster, arguments, work).ends("failed")
    assert output.count("goes back to its last checkpoint") == 2
    assert "(tried 3 times)" in output
    plan = shell(cluster, "robust-rllib", "plan", *arguments, cwd=work).stdout
    assert "3 finished, 1 remaining" in plan
    assert "Failed: crashes seed=0" in plan
    assert "its process died" in plan
    statuses = [run.info.status for run in runs_of(cluster, "crash")[1] if "trial_id" in run.data.tags]
    assert sorted(statuses) == ["FAILED", "FINISHED", "FINISHED", "FINISHED"]


def test_two_drivers_start_one_experiment(cluster, study):
    cluster.start_worker("room-for-both", cpus=2)
    study = study()
    for job in [study.submit(), study.submit()]:
        job.ends("succeeded")
    study.check(lost=2 * (10_000 + EVALUATION + REPLAYED))
    assert sum(study.steps_by_node().values()) > 25_000  # they did train the same trials at once


def test_waiting_trials_show_as_demand_and_a_late_node_takes_them(cluster, study):
    study = study(seeds=2, sets=["env_steps=4000"])
    study.hold.touch()
    job = study.submit()
    until(lambda: len(study.steps_by_node()) == 2)
    status = shell(cluster, "ray", "status", f"--address={cluster.address}").stdout
    assert "2+ pending placement groups" in status, status
    cluster.start_worker("late", cpus=2)
    until(lambda: cluster.hosts["late"] in study.steps_by_node(), 90)
    study.hold.unlink()
    job.ends("succeeded")
    study.check()


def own_disk_at(folder):
    """Starts a node that has an empty disk of its own where the others have `folder`."""
    return ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', str(folder)]


@needs_root
def test_a_node_that_lacks_the_store_stops_the_job_whenever_it_joins(cluster, study):
    study = study(seeds=2)
    study.hold.touch()
    job = study.submit()
    until(lambda: len(study.steps_by_node()) == 2)
    cluster.start_worker("apart", wrapper=own_disk_at(study.storage))
    until(lambda: "Stopping" in job.output, 90)
    study.hold.unlink()
    problem = f"the Ray node at {cluster.hosts['apart']} does not see {study.storage}"
    assert f"Stopping: {problem}" in job.ends("failed")
    assert f"Error: {problem}" in study.submit().ends("failed")
    assert cluster.hosts["apart"] not in study.steps_by_node()


@needs_root
def test_a_node_finds_the_users_module_without_the_heads_disk(cluster, study):
    for name in ("worker-1", "worker-2"):
        cluster.stop(name)
    study = study(only=["method=GDRC"], sets=["env_steps=2000"])
    job = study.submit()
    until(lambda: "They start when one joins" in job.output)
    unpacked = cluster.node_folders["head"] / "session_latest/runtime_resources"
    cluster.start_worker("remote", wrapper=own_disk_at(unpacked))
    job.ends("succeeded")
    study.check()


def test_a_node_without_a_gpu_joins_one_that_lists_one_and_takes_trials(cluster, study):
    for name in ("worker-1", "worker-2"):
        cluster.stop(name)
    cluster.start_worker("with-gpu", wrapper=["env", 'RAY_OVERRIDE_RESOURCES={"GPU": 1}'])
    large = ["algorithm.hidden=[1024, 1024]", "algorithm.policy_steps=1", "algorithm.value_steps=1"]
    study = study(only=["method=GDRC"], seeds=2, sets=["env_steps=2000", *large])
    study.hold.touch()
    job = study.submit()
    until(lambda: len(study.steps_by_node()) == 1)
    cluster.start_worker("late")
    until(lambda: cluster.hosts["late"] in study.steps_by_node(), 90)
    study.hold.unlink()
    assert f"GPU of the Ray node at {cluster.hosts['late']}" not in job.ends("succeeded")
    study.check()
