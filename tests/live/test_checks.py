"""What is tried before training, in a process that does so again and again."""

import sys
from dataclasses import replace

import pytest
from cells import SHRINK, WALK
from command import in_this_process

from robust_rllib.environments.factory import make_env_as_trials_do
from robust_rllib.errors import InputError
from robust_rllib.runner import preflight as checks
from robust_rllib.runner.environment_check import check_environments
from robust_rllib.runner.nodes import requirements_of
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.trial import EnvironmentSettings
from robust_rllib.spec.user_code import UserCode
from robust_rllib.store.store import Store

MODULE = "import gymnasium as gym\nimport numpy as np\nfrom own_sizes import SIZE\n" + WALK.replace("(2,)", "(SIZE,)")


def study(**keys):
    return load_experiment({"base": {"env": "Walk-v0", "env_steps": 4000} | keys})


def features(**keys):
    checks.preflight(experiment := study(**keys))
    return checks.choice_for(experiment.cells[0].setting).needs.spaces


def test_a_class_and_its_name_give_one_trial(kernel):
    names = kernel.run(WALK, SHRINK).names
    by_class = study(env=names["Walk"], corrector={"type": {"grid": [names["Shrink"], "clip"]}}, reward_range=[0, 1])
    by_name = study(env="__main__:Walk", corrector={"type": "__main__:Shrink"}, reward_range=[0, 1])
    assert by_class.cells[0].setting.identity == by_name.cells[0].setting.identity


def test_the_checks_leave_the_users_objects_as_they_were(kernel):
    kernel.run(WALK, SHRINK)
    names = ["__main__:Shrink", "the environment Walk-v0"]
    before = UserCode().fingerprints(names)
    checks.preflight(experiment := study(corrector={"type": "__main__:Shrink"}))
    findings = check_environments(experiment, experiment.cells, print)
    assert "without a fault" in findings["Walk-v0"][0].text
    with make_env_as_trials_do(EnvironmentSettings(env="Walk-v0"), []) as env:
        env.reset(seed=0)
        assert env.step(0)[1] == 2
    assert len(before) == 2 and UserCode().fingerprints(names) == before


def test_an_id_that_is_registered_again_is_checked_again(kernel):
    kernel.run(WALK)
    first = features()
    kernel.run(WALK.replace("(2,)", "(5,)"))
    assert features() != first


def test_a_module_is_checked_as_its_file_is_now(kernel, tmp_path, monkeypatch):
    def write(folder, size):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "own_walk.py").write_text(MODULE)
        (tmp_path / folder / "own_sizes.py").write_text(f"SIZE = {size}")
        monkeypatch.chdir(tmp_path / folder)

    expected = {}
    for size in (2, 30, 400):
        kernel.run(WALK.replace("(2,)", f"({size},)"))
        expected[size] = features()
    kernel.restart()
    write("first", 2)
    assert features(env="own_walk:Walk-v0") == expected[2]
    imported = sys.modules["own_walk"]
    (tmp_path / "first/own_sizes.py").write_text("SIZE = 30")
    assert features(env="own_walk:Walk-v0") == expected[30]
    with make_env_as_trials_do(EnvironmentSettings(env="own_walk:Walk-v0"), [str(tmp_path / "first")]) as env:
        assert env.observation_space.shape == (30,)
    write("second", 400)
    assert features(env="own_walk:Walk-v0") == expected[400]
    assert sys.modules["own_walk"] is imported


def test_a_class_of_a_module_is_an_environment(kernel):
    from gymnasium.envs.classic_control import CartPoleEnv

    kernel.run("gym.register('Own-v0', 'gymnasium.envs.classic_control:CartPoleEnv')")
    assert features(env=CartPoleEnv) == features(env="Own-v0")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("import threading; KINDS = threading.Lock(); parts = [Shrink]", "it uses `KINDS`, which cannot be pickled"),
        ("def make():\n  class Own(Shrink): pass\n  return Own\nparts = [make()]", "Own has no name of its own"),
        ("parts = [Shrink]\nclass Shrink(Base): pass", "not the class that is now called Shrink"),
        ("parts = [Shrink()]", "is not valid. Give text, .* or a class"),
        ("import torch; parts = [torch.nn.Tanh()]", "this is an instance. .*'type': Tanh"),
        ("parts = ['__main__:Shrunk']", "this process has none of that name"),
        ("from robust_rllib import GDRC; parts = ['__main__:GDRC']", "only imported here.*gdrc:GDRC"),
    ],
)
def test_what_cannot_work_is_refused_before_training(kernel, cell, message):
    names = kernel.run(WALK, SHRINK, cell).names
    with pytest.raises(InputError, match=message):
        checks.preflight(study(corrector={"type": names["parts"][0]}))


def test_a_class_from_a_function_goes_by_the_name_that_holds_it(kernel):
    names = kernel.run(WALK, SHRINK, "def make():\n  class Own(Shrink): pass\n  return Own\nStrong = make()").names
    checks.preflight(experiment := study(corrector={"type": names["Strong"]}))
    assert experiment.cells[0].setting.corrector.type == "__main__:Strong"


def test_a_task_of_gymnasiums_may_not_be_replaced(kernel):
    kernel.run(
        "gym.register('CartPole-v1', 'gymnasium.envs.classic_control.cartpole:CartPoleEnv', max_episode_steps=9)"
    )
    with pytest.raises(InputError, match="Register yours under an id of its own"):
        checks.preflight(study(env="CartPole-v1"))


@pytest.mark.parametrize(
    "keys", ["env: '__main__:main'", "env: CartPole-v1, corrector: {type: '__main__:main'}", "env: '__main__:Walk-v0'"]
)
def test_the_command_line_does_not_take_its_own_main_for_the_users(kernel, write, capsys, keys):
    kernel.run("from robust_rllib.cli import main")
    status, output = in_this_process(capsys, "plan", write(f"base: {{env_steps: 4000, {keys}}}"))
    assert status == 2 and "move it to a file such as my_parts.py" in " ".join(output.split())


def test_a_node_with_another_python_is_refused(kernel, tmp_path):
    kernel.run(WALK)
    with requirements_of(study(), Store(str(tmp_path / "results"))) as requirements:
        other = replace(requirements, live=replace(requirements.live, python="Python 3.9"))
        assert "the environment Walk-v0 cannot go from Python 3.9" in other.unmet()
