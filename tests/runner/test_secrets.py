"""A secret reaches the user's code, and nothing that is made to be shared."""

import os

import pytest
from command import cli

from robust_rllib.errors import InputError
from robust_rllib.spec import secrets
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.secrets import masked, scrubbed
from robust_rllib.spec.trial import Setting, fingerprint

BASE = "base: {env: CartPole-v1, env_steps: 1, algorithm: {type: ppo}, env_kwargs: %s}"


@pytest.fixture(autouse=True)
def forget():
    yield
    secrets.stand_ins.clear()


@pytest.mark.parametrize(
    "keys",
    [
        {"api_token": "hunter22"},
        {"server": {"Password": "hunter22"}},
        {"apiKey": "hunter22"},
        {"headers": {"X-Api-Key": "hunter22"}},
        {"tokens": ["hunter22"]},
        {"url": "postgresql://me:a/b#hunter22@host/db"},
        {"url": "https://host/api?access_token=hunter22&page=1"},
        {"dsn": "host=a password=hunter22"},
        {"header": "Bearer hunter22"},
        {"key": "sk-hunter22hunter22hunter22"},
    ],
)
def test_what_is_plainly_a_secret_is_masked_once(keys):
    assert "hunter22" not in str(masked(keys)) + scrubbed(f"it was given {keys}")
    assert masked(masked(keys)) == masked(keys)


def test_a_token_of_digits_is_masked_and_so_is_one_that_is_no_yaml(write):
    assert "9988" not in str(masked({"token": 99887766, "password": 9988}))
    with pytest.raises(InputError) as caught:
        load_experiment(write(BASE % "{}"), sets=["env_kwargs.token=@hunter22"])
    assert "hunter22" not in scrubbed(str(caught.value))


def test_other_keys_stay():
    keys = {"max_tokens": 5, "eos_token": "</s>", "key": "goal", "secret": 7, "url": "http://host:80/a@b"}
    keys |= {"token": {"from_env": "TOKEN"}, "tokenizer": "bpe", "author": "me"}
    assert masked(keys) == keys


def test_cells_that_differ_in_a_secret_keep_their_ids_and_stay_apart(write):
    experiment = load_experiment(write(BASE % "{token: {grid: [hunter22, hunter33]}}"), sets=["env_kwargs.pwd=ab"])
    shown = [(cell.labels, cell.setting.to_dict()) for cell in experiment.cells]
    assert "hunter" not in str(shown) and "pwd=ab" not in experiment.arguments
    assert shown[0][0] != shown[1][0] and shown[0][1] != shown[1][1]
    keys = {"env": "CartPole-v1", "env_kwargs": {"token": "a"}, "algorithm": {"type": "ppo"}, "env_steps": 1}
    assert Setting(**keys).identity == fingerprint([1, keys, [20, False, None]])


def test_a_mask_is_not_taken_for_the_secret(write):
    with pytest.raises(InputError, match=r"line 1: base\.env_kwargs\.token: this is the mask of a secret"):
        load_experiment(write(BASE % "{token: '***3f9a'}"))


PLANT = """\
import gymnasium, toys

class Plant(toys.Aim):
    def __init__(self, api_token, login, fails=False):
        assert (api_token, login) == ("WRITTEN-OUT", "FROM-THE-SHELL")
        super().__init__()
        self.login, self.fails, self.steps = login, fails, 0

    def step(self, action):
        self.steps += 1
        if self.fails and self.steps > 450:
            from robust_rllib.errors import InputError
            raise InputError(f"refused {self.login} and WRITTEN-OUT")
        return super().step(action)

class Keeper(toys.Zeros):
    def __init__(self, login, password):
        assert login == "FROM-THE-SHELL"
        super().__init__()
        self.login, self.password = login, password

    def correct(self, batch):
        assert (self.login, self.password) == ("FROM-THE-SHELL", "WRITTEN-OUT")
        return super().correct(batch)

gymnasium.register("Plant-v0", Plant, max_episode_steps=10)
"""
STUDY = """\
keep_checkpoints: true
base:
  env: "plant:Plant-v0"
  env_kwargs: {api_token: WRITTEN-OUT, login: {from_env: PLANT_LOGIN}}
  corrector: {type: "plant:Keeper", login: {from_env: PLANT_LOGIN}, password: WRITTEN-OUT}
  env_steps: 500
  evaluation: {episodes: 1}
  algorithm: {type: ppo, train_batch_size: 500, num_envs: 1, policy_steps: 1, value_steps: 1}
axes: {method: {sound: {}, failing: {env_kwargs: {fails: true}}}}
"""


@pytest.mark.slow
def test_no_secret_is_in_the_terminal_the_store_or_an_export(write, tmp_path):
    write(PLANT, "plant.py")
    path, env = write(STUDY), os.environ | {"PLANT_LOGIN": "FROM-THE-SHELL"}
    assert "the environment variable PLANT_LOGIN is not set" in cli("plan", path, cwd=tmp_path).stderr

    results = [cli("run", path, cwd=tmp_path, env=env)]
    (trial_id,) = (each.stem for each in tmp_path.glob("results/records/*"))
    for words in (
        ["run", path, "--set", "env_steps=1000", "--only", "method=sound"],
        ["evaluate", trial_id],
        ["export", trial_id, "--output", "results/policy.onnx"],
    ):
        results.append(cli(*words, cwd=tmp_path, env=env))
    assert [each.returncode for each in results] == [1, 0, 0, 0]
    assert "refused $PLANT_LOGIN and ***" in results[0].stdout and "continued from 500" in results[1].stdout
    shared = {str(each): each.read_bytes() for each in tmp_path.glob("results/**/*") if each.is_file()}
    shared["terminal"] = "".join(each.stdout + each.stderr for each in results).encode()
    assert [name for name, content in shared.items() if b"WRITTEN-OUT" in content or b"THE-SHELL" in content] == []
