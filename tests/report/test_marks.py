"""A result that never trained, or met no noise, says so wherever it appears."""

import csv
import subprocess

import pytest
from programs import program
from trials import train, trial

import robust_rllib
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

IN_WARM_UP = """\
seeds: 2
base: {env: Pendulum-v1, env_steps: 1000, algorithm: {type: td3, hidden: [4]}, evaluation: {episodes: 1}}
axes:
  noise:
    none: {perturbation: {type: gaussian, sigma: 0}}
    high: {perturbation: {type: gaussian, sigma: 5}}
  method:
    TD3: {}
    RE: {corrector: {type: re, steps: 2}}
"""


def test_a_budget_inside_the_warm_up_gets_no_verdict(write, tmp_path, command, ray_session):
    path, store = write(IN_WARM_UP), Store(str(tmp_path))
    options, report = [path, "--storage", tmp_path], tmp_path / "reports/study"
    assert (
        "td3 will never train in 1,000 steps, since its first update is at step 10,001" in command("plan", *options)[1]
    )
    for each in Plan(load_experiment(path), store).trials:
        train(each, store)

    printed = command("report", *options)[1]
    assert printed.startswith("There is no verdict. Never trained: 8 trials of TD3 and RE. Unperturbed: 4 trials of")
    assert "4 of 8 finished trials went unperturbed: the perturbation changed no reward." in printed
    assert "(2, 2 never trained, 2 unperturbed)" in (report / "tables/returns.md").read_text()
    marks = [row["trial.marks"] for row in csv.DictReader((report / "trials.csv").open())]
    assert marks == ["never trained, unperturbed"] * 4 + ["never trained"] * 4
    for table in report.glob("tables/*"):
        assert "never trained" in table.read_text().lower().replace("_", " "), table.name
    figures = list(report.glob("figures/*.pdf"))
    assert len(figures) > 2
    for figure in figures:
        assert b"(never trained" in subprocess.check_output([program("pdftotext"), figure, "-"]), figure.name
        assert "Never trained: 8 trials" in figure.with_suffix(".tex").read_text(), figure.name
    assert "Warning: this trial never trained" in command("evaluate", *options)[1]
    assert "Warning: this trial never trained" in command("export", *options, "-o", tmp_path / "policy.onnx")[1]
    with pytest.warns(UserWarning, match="8 never trained and 4 unperturbed"):
        robust_rllib.load_results(path, tmp_path)


@pytest.mark.parametrize(
    ("keys", "marks"),
    [
        ({"algorithm": "td3", "training": {"warmup_steps": 500, "train_every": 1}, "env_steps": 501}, []),
        (
            {"algorithm": "td3", "training": {"warmup_steps": 500, "train_every": 1}, "env_steps": 500},
            ["never trained"],
        ),
        ({"training": {"type": "subclasses:Detached"}}, ["never trained"]),
        ({"perturbation": {"type": "clean"}}, []),
        ({"perturbation": {"type": "dropout", "rate": 1e-9}}, ["unperturbed"]),
        ({"perturbation": {"type": "stuck", "rate": 0.5}, "env": "CartPole-v1"}, ["unperturbed"]),  # it always pays 1
    ],
)
def test_marks_follow_what_happened(tmp_path, ray_session, keys, marks):
    assert train(trial(**{"env_steps": 400} | keys), Store(str(tmp_path))).marks(outdated=False) == marks


def test_noise_before_a_checkpoint_is_remembered(tmp_path, ray_session):
    store, noisy = Store(str(tmp_path)), trial(env_steps=400, perturbation={"type": "gaussian", "sigma": 1})
    train(noisy, store, stop_at=400)
    assert not train(noisy, store).unperturbed
