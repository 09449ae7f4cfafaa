"""Jobs on a cluster that nothing happens to."""

import json
import os

import pytest
from command import cli
from jobs import ROOT, Job

from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store


@pytest.mark.slow
def test_own_parts_run_as_a_job(cluster, tmp_path):
    job = Job(cluster, ["own_parts.yaml", "--seeds", 1, "--storage", tmp_path], ROOT / "examples")
    assert "[3/3]" in job.ends("succeeded")
    plan = Plan(load_experiment(str(ROOT / "examples/own_parts.yaml"), seeds=1), Store(str(tmp_path)))
    [plain], _, [winsorised] = map(plan.records_of, plan.cells)
    assert winsorised.reward_error < 0.1 < 10 < plain.reward_error
    assert winsorised.score > plain.score


@pytest.mark.slow
def test_a_grid_runs_on_s3_with_mlflow_on_postgres_and_writes_no_secret(cluster, study, bucket, postgres):
    study = study(storage=f"{bucket}/grid", sets=["env_steps=4000"])
    assert f"Report: {bucket}/grid/reports/{study.name}/index.html" in study.submit().ends("succeeded")
    study.check()
    assert study.steps_by_node().keys() == {cluster.hosts["worker-1"], cluster.hosts["worker-2"]}
    assert postgres("select count(*) from runs where status = 'FINISHED'") == "3"
    assert json.loads(study.command("plan", "--json").stdout)["finished"] == 2

    token, files = cluster.scratch / "token", study.store.files
    secrets = [token.read_text(), *(cluster.environment[name] for name in ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY"))]
    logs = [path for top in (cluster.scratch, cluster.folder) for path in top.rglob("*") if path.is_file()]
    written = {path: path.read_bytes() for path in logs if path != token}
    written |= {name: files.read(f"records/{name}") for name in files.names("records")}
    written["MLflow"] = postgres("select value from params union select value from tags").encode()
    assert any("runtime_env_agent" in str(name) for name in written)
    assert [name for name, content in written.items() if any(secret.encode() in content for secret in secrets)] == []


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--storage=/tmp/ray/session/runtime_resources/work/results"],
        ["--storage=/x", "--tracking-uri=sqlite:///a.db"],
    ],
)
def test_a_job_refuses_paths_in_its_working_directory(tmp_path, options):
    result = cli("run", "quickstart", *options, cwd=tmp_path, env=os.environ | {"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}"})
    assert result.returncode == 2
    assert "which Ray deletes" in result.stderr


def test_a_secret_in_the_storage_uri_is_refused_and_not_shown():
    result = cli("plan", "quickstart", "--storage", "s3://key:hunter/2@results/grid")
    assert result.returncode == 2
    assert "AWS_SECRET_ACCESS_KEY" in result.stderr
    assert "hunter" not in result.stderr
