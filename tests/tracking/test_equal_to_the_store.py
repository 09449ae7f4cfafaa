"""Whatever happens to a trial in the store, `sync` and `run` make its MLflow run the same."""

import contextlib
import itertools
from pathlib import Path

import pytest
from mirrored import SETTING

from robust_rllib.spec.trial import Trial
from robust_rllib.store.records import Failure
from robust_rllib.store.store import Store
from robust_rllib.tracking import run_data
from robust_rllib.tracking.background import BackgroundMirror
from robust_rllib.tracking.logged_run import LoggedRun, create_run
from robust_rllib.tracking.mirror import Mirror

WRITES = ["create_run", "log_batch", "set_tag", "delete_tag", "delete_run", "update_run", "set_terminated"]
WRITES += ["log_outputs", "set_experiment_tag", "set_logged_model_tags"]


@pytest.fixture(params=["sync", "run"])
def update(request, study):
    return getattr(study, request.param)


@pytest.fixture
def finished(study):
    study.train([3, 2, 1])
    study.finish(50)
    study.run()
    return study.only_run.info.run_id


def add_users_things(study, folder):
    client, run = study.client, study.only_run.info
    client.set_tag(run.run_id, "mine", "keep")
    client.set_tag(run.run_id, "mlflow.note.content", "My description")
    client.log_param(run.run_id, "reviewer", "Ada")
    client.log_metric(run.run_id, "on_the_robot", 9)
    (folder / "film.txt").write_text("frames")
    client.log_artifact(run.run_id, folder / "film.txt", "films/first")
    return client.create_logged_model(run.experiment_id, "policy", run.run_id).model_id


def check_users_things(study, model_id):
    run = study.client.get_run(study.only_run.info.run_id)
    assert run.data.tags.items() >= {"mine": "keep", "mlflow.note.content": "My description"}.items()
    assert (run.data.params["reviewer"], study.histories()["on_the_robot"]) == ("Ada", [9])
    assert Path(run.info.artifact_uri.removeprefix("file://"), "films/first/film.txt").read_text() == "frames"
    assert [output.model_id for output in run.outputs.model_outputs] == [model_id]


def test_a_trial_trained_again_shows_its_new_result_and_keeps_what_users_added(study, finished, update, tmp_path):
    model_id = add_users_things(study, tmp_path)
    assert study.sync() == 0
    for score in (60, 70):
        study.train([score, 5], began=3e9)
        study.finish(score, finished_at=3e9 + score)
        update()
        assert study.histories() == {"loss": [score, 5], "return": [score], "cpu_seconds": [3], "on_the_robot": [9]}
        check_users_things(study, model_id)
    assert study.only_run.info.end_time == 3_000_000_070_000
    assert study.client.get_logged_model(model_id).tags["robust_rllib.earlier_result"] == "true"
    assert study.sync() == 0


@pytest.mark.parametrize("labels", [{"method": "B"}, {"corrector": "A"}, {}, {"method": "A", "task": "Hop"}])
def test_labels_and_axes_follow_the_store(study, finished, update, labels):
    study.enrol(**labels)
    update()
    run = study.only_run
    assert (run.info.run_name, run.data.params) == (study.member.name, run_data.parameters(study.member))
    assert study.histories() == {"loss": [3, 2, 1], "return": [50], "cpu_seconds": [3]}


def test_a_run_says_which_policy_is_scored_as_the_report_does(study, finished):
    assert study.only_run.data.params["evaluation.deterministic"] == "false"


def test_for_a_users_algorithm_it_waits_for_the_record(study, finished):
    own = study.member.model_copy(update={"setting": study.member.setting | {"algorithm": {"type": "mine:PPO"}}})
    assert "evaluation.deterministic" not in run_data.parameters(own)
    record = study.store.record(study.id).model_copy(update={"deterministic": False})
    assert run_data.parameters(own, record)["evaluation.deterministic"] == "false"


def test_a_record_that_is_damaged_or_deleted_leaves_no_result(study, finished, update):
    study.client.set_tag(finished, "mine", "keep")
    record = study.folder / f"records/{study.id}.json"
    record.write_text("{")
    update()
    assert (study.only_run.info.status, study.histories()) == ("FAILED", {"loss": [3, 2, 1]})
    assert "is damaged" in study.only_run.data.tags["error"] and "is damaged" in study.warnings[0]

    record.unlink()
    update()
    assert study.only_run.info.status == "RUNNING" and "error" not in study.only_run.data.tags

    (study.folder / f"curves/{study.id}.parquet").unlink()
    update()
    assert (study.only_run.info.status, study.histories(), study.only_run.data.tags["mine"]) == (
        "SCHEDULED",
        {},
        "keep",
    )


def test_a_damaged_curve_does_not_hold_back_a_new_record(study, finished, update):
    (study.folder / f"curves/{study.id}.parquet").write_text("cut")
    study.finish(70, finished_at=3e9)
    update()
    assert study.histories() == {"return": [70], "cpu_seconds": [3]}
    assert "parquet is damaged" in study.warnings[0]


@pytest.mark.parametrize("losses", [[3], [7], [3, 9, 1], [3, 9, 1, 0]])
def test_an_unfinished_curve_that_is_restarted_or_rewritten(study, update, losses):
    study.train([3, 2, 1], gone=1)
    update()
    study.train(losses)
    update()
    assert study.histories() == {"loss": losses}


def test_sync_sees_a_curve_that_changed_under_its_record(study, finished):
    study.train([3, 9, 1])
    assert study.sync() == 1
    assert study.histories()["loss"] == [3, 9, 1]


def test_notes_and_any_other_tag_change_in_place(study, finished, update, monkeypatch):
    study.finish(50, normalized=["rewards"])
    update()
    assert study.only_run.data.tags["notes"] == "It trained with normalised rewards."
    study.finish(50)
    with monkeypatch.context() as patch:
        usual = run_data.tags
        patch.setattr(run_data, "tags", lambda *trial: usual(*trial) | {"extra": "yes"})
        update()
        assert study.only_run.data.tags["extra"] == "yes" and "notes" not in study.only_run.data.tags
    update()
    [run] = study.runs(deleted_too=True)
    assert run.info.run_id == finished and "extra" not in run.data.tags


def test_rivals_that_repeat_each_others_steps_share_one_run(study):
    drivers = [Mirror(study.server, study.store, "study") for _ in range(2)]
    for attempt, steps in [(0, 2), (1, 1), (0, 3), (1, 2), (1, 4)]:
        study.train([4, 3, 2, 1][:steps], began=1e9 + attempt, steps_per_cpu_second=100 + attempt)
        drivers[attempt].sync(study.member, training=True)
    study.finish(50)
    drivers[0].sync(study.member, training=True)
    assert len(study.runs(deleted_too=True)) == 1
    assert study.histories().items() >= {"loss": [4, 3, 2, 1], "steps_per_cpu_second": [101] * 4}.items()


def test_rivals_that_disagree_do_not_make_a_run_at_every_checkpoint(study):
    mirror = Mirror(study.server, study.store, "study")
    for loss in range(8):
        study.train([loss])
        mirror.sync(study.member, training=True)
    assert (len(study.runs(deleted_too=True)), mirror.put_off) == (4, {study.id})
    study.finish(50)
    mirror.sync(study.member, training=True)
    assert study.histories()["loss"] == [7]


def test_a_trial_that_is_trained_again_while_the_mirror_runs(study, finished):
    records = study.store.records([study.id])[0]
    mirror = BackgroundMirror(study.server, study.store, "study", [study.member], study.warnings.append, records)
    study.train([8])
    study.finish(70, finished_at=3e9)
    mirror.changed([study.id])
    assert mirror.close(lambda: False)
    assert study.histories() == {"loss": [8], "return": [70], "cpu_seconds": [3]}


@pytest.mark.parametrize("then", ["stays", "changes again"])
def test_a_replacement_survives_an_interruption_at_every_write(study, finished, tmp_path, monkeypatch, then):
    from mlflow import MlflowClient

    model_id = add_users_things(study, tmp_path)

    def dying(write, countdown):
        def call(*arguments, **options):
            if next(countdown) == 0:
                raise KeyboardInterrupt
            return write(*arguments, **options)

        return call

    for allowed in itertools.count():
        score = 100 + allowed
        study.train([score, 1])
        study.finish(score, finished_at=2e9 + score)
        with monkeypatch.context() as patch:
            countdown = itertools.count(allowed, -1)
            for name in WRITES:
                patch.setattr(MlflowClient, name, dying(getattr(MlflowClient, name), countdown))
            try:
                study.sync()
                break
            except KeyboardInterrupt:
                pass
        if then == "changes again":
            score = -score
            study.train([score, 1])
            study.finish(score, finished_at=2e9 + score)
        study.run()
        assert study.histories() == {"loss": [score, 1], "return": [score], "cpu_seconds": [3], "on_the_robot": [9]}
        assert study.only_run.info.status == "FINISHED"
        check_users_things(study, model_id)
    assert allowed > 8


def test_a_replaced_run_that_a_user_restores_is_retired_again(study, finished):
    study.finish(70, finished_at=3e9)
    study.sync()
    heir = study.only_run.info.run_id
    study.client.restore_run(finished)
    study.run()
    assert study.only_run.info.run_id == heir


@pytest.mark.parametrize("restored_by_a_user", [False, True])
def test_a_restored_experiment_revives_no_run_that_had_been_replaced(study, finished, update, restored_by_a_user):
    study.finish(60, finished_at=3e9)
    study.sync()
    study.client.delete_run(study.only_run.info.run_id)
    study.finish(70, finished_at=4e9)
    study.sync()
    heir = study.only_run.info
    study.client.delete_experiment(heir.experiment_id)
    if restored_by_a_user:
        study.client.restore_experiment(heir.experiment_id)
    update()
    assert (study.only_run.info.run_id, study.histories()["return"]) == (heir.run_id, [70])


def test_a_restored_experiment_has_one_summary(study, finished):
    for text in ("first", "second"):
        for summary in study.runs(query="run_name = 'Summary'"):
            study.client.delete_run(summary.info.run_id)
        study.report(text)
        study.sync()
    study.client.delete_experiment(study.only_run.info.experiment_id)
    study.sync()
    assert [run.data.tags["mlflow.note.content"] for run in study.runs(query="run_name = 'Summary'")] == ["second"]


def test_run_on_a_finished_grid_lists_no_run_and_reads_no_file(study, finished, monkeypatch):
    records = study.store.records([study.id])[0]
    for owner, name in [(Mirror, "_survey"), (Store, "curve"), (Store, "record"), (Store, "records")]:
        monkeypatch.setattr(owner, name, None)
    mirror = BackgroundMirror(study.server, study.store, "study", [study.member], study.warnings.append, records)
    assert mirror.close(lambda: False), mirror.error


def test_two_cells_that_share_a_trial_give_it_the_same_labels_in_run_and_sync(study):
    members = study.store.enrol("study", [Trial(SETTING, 0, {"method": label}) for label in "AB"])
    study.finish(50)
    assert BackgroundMirror(study.server, study.store, "study", members, study.warnings.append).close(lambda: False)
    assert study.sync() == 0


def test_more_parameters_than_a_batch_takes(study):
    study.enrol(**{f"axis{number}": number for number in range(150)})
    study.store.fail(study.id, Failure(message="it broke"))
    study.sync()
    assert study.only_run.data.params == run_data.parameters(study.member)


def test_a_released_run_that_equals_the_store_is_adopted(study, update):
    study.train([3, 2, 1])
    study.finish(50)
    run_id = study.as_released([3, 2, 1], 50, method="A")
    study.client.set_tag(run_id, "notes", "mine")
    study.client.log_param(run_id, "reviewer", "Ada")
    study.client.log_metric(run_id, "on_the_robot", 9)
    before, histories = study.only_run, study.histories()
    assert not update()
    [run] = study.runs(deleted_too=True)
    assert (run.info, run.data.params, study.histories()) == (before.info, before.data.params, histories)
    assert run.data.tags.items() >= before.data.tags.items()


def test_a_released_run_goes_on_growing(study, update):
    run_id = study.as_released([3, 2], method="A")
    study.client.log_metric(run_id, "on_the_robot", 9)
    study.train([3, 2, 1])
    update()
    study.finish(50)
    update()
    assert [run.info.run_id for run in study.runs(deleted_too=True)] == [run_id]
    assert study.histories() == {"loss": [3, 2, 1], "return": [50], "cpu_seconds": [3], "on_the_robot": [9]}


def test_a_released_run_whose_record_is_gone_shows_no_result(study, update):
    study.as_released([3, 2], 50, method="A")
    study.train([3, 2])
    update()
    assert study.histories() == {"loss": [3, 2]}


@pytest.mark.parametrize(
    ("losses", "score", "labels"),
    [([3, 2, 1], 50, {"method": "A"}), ([3, 9, 1], 70, {"method": "A"}), ([3, 2, 1], 70, {"old": "A"})],
)
def test_a_released_run_that_is_stale_is_mended(study, update, losses, score, labels):
    study.train([3, 2, 1])
    study.finish(70)
    study.as_released(losses, score, **labels)
    update()
    assert study.histories() == {"loss": [3, 2, 1], "return": [70], "cpu_seconds": [3]}
    assert study.only_run.data.params == run_data.parameters(study.member)


def test_a_released_run_that_had_its_speed_while_it_trained_goes_on_growing(study, update):
    run_id = study.as_released([3], method="A")
    study.client.log_metric(run_id, "steps_per_cpu_second", 99, step=100)
    study.train([3, 2], steps_per_cpu_second=99)
    update()
    study.finish(50)
    update()
    assert [run.info.run_id for run in study.runs(deleted_too=True)] == [run_id]
    assert study.histories()["steps_per_cpu_second"] == [99, 99]


def test_a_deleted_model_does_not_hold_back_a_replacement(study, finished):
    study.client.delete_logged_model(study.export().removeprefix("models:/"))
    study.finish(70, finished_at=3e9)
    study.sync()
    assert study.histories()["return"] == [70]


def test_a_growing_curve_is_not_fetched_back(study, monkeypatch):
    mirror = Mirror(study.server, study.store, "study")
    with monkeypatch.context() as patch:
        patch.setattr(mirror.client, "get_metric_history", None)
        for steps in (1, 2, 3):
            study.train([3, 2, 1][:steps])
            mirror.sync(study.member, training=True)
    assert study.histories() == {"loss": [3, 2, 1]}


@pytest.mark.parametrize("call", ["create_run", "log_batch"])
def test_drivers_on_two_machines_that_write_at_once_leave_one_run(study, monkeypatch, call):
    """The second does all its work just before the first makes that call."""
    monkeypatch.setattr(Mirror, "alone", lambda *_: contextlib.nullcontext())
    study.train([3, 2, 1])
    study.finish(50)
    first, second = (Mirror(study.server, study.store, "study") for _ in range(2))
    usual = getattr(first.client, call)

    def overtaken(*arguments):
        second.sync(study.member)
        return usual(*arguments)

    monkeypatch.setattr(first.client, call, overtaken)
    first.sync(study.member)
    assert study.histories() == {"loss": [3, 2, 1], "return": [50], "cpu_seconds": [3]}
    assert study.sync() == 0


def test_drivers_on_two_machines_do_not_retire_each_others_runs(study, finished, monkeypatch, tmp_path):
    """The second retires the first's heir, just as the first sets out to retire the second's."""
    monkeypatch.setattr(Mirror, "alone", lambda *_: contextlib.nullcontext())
    first, second = (Mirror(study.server, study.store, "study") for _ in range(2))
    (tmp_path / "film.txt").write_text("frames")
    study.client.log_artifact(finished, tmp_path / "film.txt")
    study.finish(70, finished_at=3e9)
    wanted, retire = run_data.RunData(study.member, study.store), LoggedRun.retire
    create_run(second.client, second.experiment_id, wanted)
    create_run(first.client, first.experiment_id, wanted)

    def overtaken(run, heir_id, server):
        if run.id != finished:
            monkeypatch.setattr(LoggedRun, "retire", retire)
            LoggedRun(second.client, run.run, wanted).update()
            second.sync(study.member)
        return retire(run, heir_id, server)

    monkeypatch.setattr(LoggedRun, "retire", overtaken)
    first.sync(study.member)
    assert study.histories()["return"] == [70]
    assert Path(study.only_run.info.artifact_uri.removeprefix("file://"), "film.txt").read_text() == "frames"


def test_drivers_on_two_machines_make_one_experiment(study, monkeypatch):
    from mlflow import MlflowClient

    create = MlflowClient.create_experiment
    monkeypatch.setattr(MlflowClient, "create_experiment", lambda *given: [create(*given), create(*given)])
    mirror = Mirror(study.server, study.store, "study")
    assert mirror.experiment_id == study.client.get_experiment_by_name("study").experiment_id
