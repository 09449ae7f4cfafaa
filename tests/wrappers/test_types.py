"""What a type checker makes of a user's script."""

import re
from pathlib import Path

import pytest
from mypy import api

import robust_rllib

SCRIPT = """\
from typing import assert_type

import gymnasium as gym

from robust_rllib import GDRC, AutoCorrector, CorrectedEnv, Transitions

env, envs, auto = gym.make("CartPole-v1"), gym.make_vec("CartPole-v1"), AutoCorrector()
assert_type(CorrectedEnv(env, auto, trusted="lab", update_every=10), CorrectedEnv)
vector: gym.vector.VectorEnv = CorrectedEnv(envs, auto)
assert_type(CorrectedEnv(envs, auto).trusted_count, int)
auto.update(Transitions([[0]], [[0]], [[0]], [1.5]))
CorrectedEnv(env, auto, update_every="often")  # wrong
CorrectedEnv(env, auto, update_evry=10)  # wrong
CorrectedEnv(env, AutoCorrector)  # wrong
CorrectedEnv("CartPole-v1", auto)  # wrong
CorrectedEnv(env, auto).save(3)  # wrong
GDRC(hiden=[4])  # wrong
"""


@pytest.mark.slow
def test_mypy_reports_the_wrong_arguments_and_no_others(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPYPATH", str(Path(robust_rllib.__file__).parents[1]))
    report, _, _ = api.run(["--follow-imports=silent", "--ignore-missing-imports", "script.py"])
    wrong = {number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}
    assert {int(number) for number in re.findall(r"script.py:(\d+): error", report)} == wrong, report
