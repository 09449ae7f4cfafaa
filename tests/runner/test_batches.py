import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from robust_rllib.runner.scheduler import GridCallback
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

IN_BATCHES_OF_TWO = """\
from robust_rllib.runner import scheduler
scheduler.TRIALS_PER_TUNER = 2
from robust_rllib.cli import main
main()
"""


@pytest.mark.slow
def test_a_long_trial_does_not_hold_up_the_next_batch(write, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2}')
    path = write(f"""\
base:
  env_steps: 400
  evaluation: {{episodes: 1}}
  algorithm: {{type: ppo, train_batch_size: 4, policy_steps: 1, value_steps: 1}}
axes:
  trial:
    waits for the last: {{env: "toys:Wait-v0", env_kwargs: {{folder: {tmp_path}/records, files: 2}}}}
    short: {{env: "toys:Aim-v0"}}
    last: {{env: "toys:Count-v0"}}
""")
    command = [sys.executable, "-c", IN_BATCHES_OF_TWO, "run", path, "--storage", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
    counts, names = zip(*re.findall(r"^\[(\d/\d)\] (.+) seed=0", result.stdout, re.MULTILINE), strict=True)
    assert counts == ("1/3", "2/3", "3/3")
    assert sorted(names) == ["last", "short", "waits for the last"]
    plan = Plan(load_experiment(path), Store(str(tmp_path)))
    waits, _, last = (plan.records[trial.id] for trial in plan.trials)
    assert last.finished_at < waits.finished_at, result.stdout
    assert list(plan.store.curve(waits.id)["env_steps"]) == list(range(4, 401, 4))


@pytest.mark.parametrize(
    ("events", "more_wait", "handed_over"),
    [
        ("+a +b +c +d -a -c", True, "bd"),
        ("+a +b +c -a -b -c +d", True, "d"),  # an actor that was slow to start
        ("+a +b +c -a -b -c", True, ""),
        ("+a +b +c +d -a", True, ""),
        ("+a +b +c +d -a -b -c", False, ""),
    ],
)
def test_a_batch_hands_over_once_all_have_started_and_half_have_ended(events, more_wait, handed_over, tmp_path):
    batch = list("abcd")
    scheduler = SimpleNamespace(interruption=SimpleNamespace(requested=False), store=Store(str(tmp_path)))
    callback = GridCallback(scheduler, batch, more_wait)
    callback.permit = "permit"
    for sign, name in events.split():
        assert not callback.stop_all()
        hear = callback.on_trial_start if sign == "+" else callback.on_trial_complete
        hear(0, [], SimpleNamespace(config={"index": batch.index(name)}))
    assert callback.stop_all() == bool(handed_over)
    assert callback.handed_over() == list(handed_over)
