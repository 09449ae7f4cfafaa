import numpy as np
import pytest
from command import trial_runs

from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.records import Failure
from robust_rllib.store.store import Store
from robust_rllib.tracking.mirror import Mirror
from robust_rllib.tracking.server import Server

SETTING = Setting(env="Hopper-v5", env_steps=1000, algorithm={"type": "ppo"})


def rows(count):
    odd = {"a@b (50%)": 1.0, "../up": 1.0, "endless": np.inf}
    return [{"env_steps": step, "timestamp": 1e9 + step, "loss": 1 / step} | odd for step in range(1, count + 1)]


def test_a_growing_curve_is_mirrored_once_thinned_and_by_one_run(tmp_path):
    store = Store(str(tmp_path))
    server = Server.choose(None, store)
    [member] = store.enrol("study", [Trial(SETTING, 3, {"env": "my hopper", "a/b?": "x" * 7000})])
    first, rival = Mirror(server, store, "study"), Mirror(server, store, "study")
    assert not first.sync(member)

    store.write_curve(member.id, rows(333))
    assert first.sync(member)
    assert not first.sync(member)
    rival.sync(member)
    store.fail(member.id, Failure(message="it broke"))
    rival.sync(member)
    [run] = trial_runs(tmp_path, "study")[1]
    assert (run.info.status, run.data.tags["error"]) == ("FAILED", "it broke")

    store.clear_failure(member.id)
    store.write_curve(member.id, rows(1000))
    Mirror(server, store, "study").sync(member)
    client, [run] = trial_runs(tmp_path, "study")
    assert run.info.status == "RUNNING"
    history = sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, "loss"))
    assert history == [(step, pytest.approx(1 / step)) for step in (1, *range(10, 1001, 10))]
    assert len(run.data.metrics) == 3
    expected = {"env": "my hopper", "setting.env": "Hopper-v5", "seed": "3", "corrector.type": "none"}
    assert run.data.params.items() >= expected.items()


def test_an_exported_model_is_an_output_of_its_run(study):
    study.train([3, 2, 1])
    study.finish(50)
    uri = study.export()
    [output] = study.client.get_run(study.only_run.info.run_id).outputs.model_outputs
    assert (f"models:/{output.model_id}", output.step) == (uri, 300)
