import io
from pathlib import Path

import pytest
from rich.console import Console

from robust_rllib.reporting import writer
from robust_rllib.runner.study import RunCommand
from robust_rllib.tracking.server import Server
from robust_rllib.tracking.sync import SUMMARY_TAG, sync_study

STUDY = """
seeds: 2
base: {env: Pendulum-v1, env_steps: 8000, algorithm: {type: ppo}}
axes: {method: {A: {}, B: {corrector: {type: re}}}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    return Server(f"sqlite:///{folder / 'mlflow.db'}", folder / "artifacts")


def summary_of(server, study):
    client = server.client()
    runs = client.search_runs([client.get_experiment_by_name(study).experiment_id])
    (run,) = (run for run in runs if "trial_id" not in run.data.tags)
    folder = Path(run.info.artifact_uri.removeprefix("file://"))
    return run, {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}


def run_finished(server, plan):
    """Nothing is left to train, so no Ray starts."""
    output = io.StringIO()
    assert RunCommand(plan.store, server, None, Console(file=output, width=300)).run(plan.experiment)
    return output.getvalue()


def test_run_ends_with_a_summary_that_sync_refreshes_and_restores(fill, write, server, tmp_path):
    plan = fill(tmp_path, write(STUDY), lambda trial: 100 * (trial.labels["method"] == "B") + trial.seed)
    assert f"Report: {tmp_path}/reports/study/index.html" in run_finished(server, plan)
    first, artifacts = summary_of(server, "study")
    assert (first.info.run_name, first.info.status) == ("Summary", "FINISHED")
    assert first.data.tags["mlflow.note.content"].startswith("**B is ahead.**")
    assert artifacts >= {"index.html", "trials.csv", "figures/learning-curves.png", "tables/aggregates.csv"}

    writer.write_report(fill(tmp_path, write(STUDY), lambda trial: None, only=["method=A"]))
    sync_study(server, plan.store, "study")
    second, fewer = summary_of(server, "study")
    assert second.info.run_id == first.info.run_id
    assert second.data.tags[SUMMARY_TAG] != first.data.tags[SUMMARY_TAG]
    assert fewer == {name for name in artifacts if "aggregates" not in name}

    server.client().delete_run(second.info.run_id)
    sync_study(server, plan.store, "study")
    assert summary_of(server, "study")[1] == fewer


def test_a_searchs_summary_has_the_winners_fresh_seeds(fill, write, server, tmp_path):
    base = "seeds: 2\nbase: {env: Pendulum-v1, env_steps: 8000, algorithm: {type: ppo}}\n"
    search = write(base + "search: {space: {algorithm.lr: {grid: [0.1, 0.2]}}, confirm_seeds: 2}", "search.yaml")
    fill(tmp_path, search, lambda trial: trial.labels["algorithm.lr"] * 10 + trial.seed, seeds=4)
    run_finished(server, fill(tmp_path, search, lambda trial: None))
    assert "Return on 2 fresh seeds: 4.50 ± 0.50." in summary_of(server, "search")[0].data.tags["mlflow.note.content"]
    assert "index.html" in summary_of(server, "search-winner")[1]


def test_a_report_that_cannot_be_written_does_not_fail_the_run(fill, write, server, tmp_path):
    plan = fill(tmp_path, write(STUDY, "blocked.yaml"), lambda trial: trial.seed)
    (tmp_path / "reports").write_text("a file where the folder should be")
    assert "Warning: the summary is not up to date" in run_finished(server, plan)
