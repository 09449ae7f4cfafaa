"""A trial that names no algorithm. Only a rule that a test makes up has its values checked."""

import json
import os
import textwrap

import gymnasium as gym
import numpy as np
import pytest
import yaml
from command import cli, in_this_process
from configs import SMALL
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from numpy.testing import assert_equal
from trials import train

from robust_rllib.environments import factory
from robust_rllib.environments.spaces import spaces_of
from robust_rllib.errors import InputError
from robust_rllib.runner import preflight
from robust_rllib.runner.cost import CostModel
from robust_rllib.runner.gpus import gains_from_gpu
from robust_rllib.runner.trial.config import rllib_config
from robust_rllib.runner.trial.resolving import resolve
from robust_rllib.runner.trial.run import TrialRun
from robust_rllib.spec import recommended, revisions
from robust_rllib.spec.choice import Choice, Spaces
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.part import Change
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store
from robust_rllib.tracking.run_data import parameters, tags

BASE = "base:\n  env: Pendulum-v1\n  env_steps: 1200\n  evaluation: {episodes: 2}\n"
SPACES = Spaces(inputs=3, has_images=False, actions="bounded")


@pytest.fixture
def rule(monkeypatch):
    """Puts a small rule in the real one's place. A key's value may be a function of the budget."""

    def use(name="ppo", normalize=None, **keys):
        def recommend(env_steps, **_):
            given = {key: value(env_steps) if callable(value) else value for key, value in keys.items()}
            return {"algorithm": {"type": name} | SMALL[name] | given, "normalize": normalize or {}}

        monkeypatch.setattr(recommended, "recommend", recommend)

    use()
    return use


def only_trial(path, **options):
    return load_experiment(path, **options).cells[0].trials([0])[0]


@pytest.mark.parametrize(
    ("observations", "actions", "expected"),
    [
        (Box(-1, 1, (3, 2)), Box(-2, 2, (1,)), (6, False, "bounded")),
        (Discrete(5), Box(-np.inf, 2, (1,)), (5, False, "unbounded")),
        (Box(-1, 1, (2,)), Box(-3e38, 3e38, (1,)), (2, False, "unbounded")),
        (Dict(eye=Box(0, 255, (16, 16, 3), np.uint8), arm=Box(0, 1, (2,))), Discrete(3), (770, True, "discrete")),
        (Box(-1, 1, (2,)), MultiDiscrete([2, 3]), (2, False, "discrete")),
        (Box(-1, 1, (2,)), MultiBinary(2), (2, False, "discrete")),
    ],
)
def test_the_rules_arguments_come_from_the_spaces(observations, actions, expected):
    found = spaces_of(factory.Outline(observations, actions, object, alone=False))
    assert (found.inputs, found.has_images, found.actions) == expected


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("env_steps", [1, 5000, 10**8])
def test_the_real_rule_gives_a_valid_config(env, env_steps):
    config = rllib_config(Trial(Setting(env=env, env_steps=env_steps), 0, {}))
    assert config.settings == resolve(Setting(env=env, env_steps=env_steps)).setting.algorithm


def test_the_lines_that_plan_prints_train_to_the_same_numbers(write, tmp_path, capsys, ray_session):
    path, store = write(BASE), Store(str(tmp_path / "store"))
    status, output = in_this_process(capsys, "plan", path, "--storage", tmp_path / "store")
    lines = [line for line in output.splitlines() if line.startswith(("  algorithm:", "  normalize:"))]
    chosen, pasted = only_trial(path), only_trial(write(BASE + "\n".join(lines), "pasted.yaml"))
    assert status == 0 and not pasted.setting.is_recommended and chosen.id != pasted.id
    one, other = train(chosen, store), train(pasted, store)
    assert (one.setting, one.evaluation_returns) == (other.setting, other.evaluation_returns)
    assert_equal(store.arrays("networks", one.id), store.arrays("networks", other.id))
    assert [f"  {line}" for line in one.origin.choice.lines] == lines

    counts = json.loads(in_this_process(capsys, "plan", path, "--storage", tmp_path / "store", "--json")[1])
    assert counts["recommended"] == [{"labels": {}} | yaml.safe_load(textwrap.dedent("\n".join(lines)))]


def test_an_id_depends_on_what_was_written_and_not_on_the_rule(write, rule):
    def id_with(keys):
        return only_trial(write(f"{BASE}  {keys}")).id

    first = id_with("")
    rule("sac")
    assert {id_with(f"algorithm: {none}") for none in ("null", "{}", "{type: Recommended}", "{network: null}")} == {
        first
    }
    scored = (only_trial(write(BASE), sets=[f"evaluation.deterministic={word}"]).id for word in ("true", "false"))
    assert len({first, *scored, id_with("algorithm: {type: ppo}")}) == 4


def test_the_rule_normalises_only_where_the_user_has_not_said(rule):
    rule(normalize={"observations": True, "rewards": True})
    setting = resolve(Setting(env="Any-v0", env_steps=9, normalize={"rewards": False}), spaces=SPACES).setting
    assert setting.normalize.model_dump() == {"observations": True, "actions": "auto", "rewards": False}


def test_an_option_may_take_the_algorithm_out_of_base(write):
    path = write(BASE + "  algorithm: {type: td3, lr: 0.1}\naxes: {method: {TD3: {}, Ours: {algorithm: null}}}")
    assert [cell.setting.algorithm.type for cell in load_experiment(path).cells] == ["td3", "recommended"]


@pytest.mark.parametrize(
    ("text", "sets"),
    [
        ("", ["algorithm.lr=0.1"]),
        ("axes: {method: {PPO: {algorithm: {type: ppo}}, Ours: {}}}", ["algorithm.lr=0.1"]),
        ("  algorithm: {lr: 0.1}", []),
        ("seeds: 2\nsearch: {space: {algorithm.lr: {grid: [0.1, 0.2]}}}", []),
    ],
)
def test_a_key_without_a_type_says_how_to_get_the_rest(write, text, sets):
    with pytest.raises(InputError, match=r"algorithm\.lr: needs an algorithm\.type .* `robust-rllib plan` without"):
        load_experiment(write(BASE + text), sets=sets)


def test_a_result_is_outdated_once_the_rule_chooses_otherwise(write, tmp_path, rule, monkeypatch, ray_session):
    path, store = write(BASE + "  normalize: {rewards: false}"), Store(str(tmp_path / "store"))
    record = train(only_trial(path), store)
    monkeypatch.setattr(gym, "make", None)  # it is judged without the environment

    def reasons():
        return Plan(load_experiment(path), store).outdated.get(record.id)

    rule(normalize={"rewards": True}, gamma=0.99)  # overruled, and a default
    assert reasons() is None
    rule(lr=0.5, normalize={"observations": True})
    assert reasons() == ["the recommended learner now has another algorithm.lr and normalize.observations"]
    rule("sac")
    assert reasons() == ["the recommended learner now has another algorithm.type"]
    rule()
    changes = revisions._changes()
    for part in ("algorithm.recommended", "algorithm.ppo"):
        change = Change("it was mended", lambda keys: keys["algorithm"]["clip_param"] > 0)
        monkeypatch.setattr(
            revisions, "_changes", lambda part=part, new=change: changes | {part: (*changes[part], new)}
        )
        assert reasons() == ["it was mended"]


def test_a_checkpoint_serves_only_the_same_choice(write, tmp_path, rule, ray_session):
    path, store = write(BASE), Store(str(tmp_path / "store"))
    shorter, longer = only_trial(path), only_trial(path, sets=["env_steps=2000"])

    def begins(trial):
        run = TrialRun(trial, store, 1000)
        run.close()
        return run.env_steps, " ".join(run.warnings), run.history.origin.choice.needs.env_steps

    train(shorter, store, stop_at=400)
    assert begins(shorter) == (400, "", 1200)
    rule(lr=0.01)
    assert begins(shorter)[0] == 0
    train(shorter, store, keep_checkpoint=True)
    assert begins(longer) == (1200, "", 2000)
    rule(lr=lambda env_steps: 12 / env_steps)
    steps, warning, _ = begins(longer)
    assert steps == 0 and "since the recommended learner had another algorithm.lr there" in warning


def test_cost_gpus_and_doubts_go_by_the_choice(write, tmp_path, rule):
    rule("sac", hidden=[2048, 2048], warmup_steps=5000)
    preflight.preflight(experiment := load_experiment(write(BASE)))
    cell, cost = experiment.cells[0], CostModel({}, Store(str(tmp_path)), preflight.resolved)
    assert cost.seconds(cell.setting) == cost.seconds(Setting(**cell.keys(), algorithm={"type": "sac"}))
    assert gains_from_gpu(preflight.algorithm_settings(cell))
    assert preflight.doubts(experiment)[0].startswith("sac will never train in 1,200 steps")


def test_choosing_makes_no_further_environment_and_respects_one_that_must_be_alone(write, rule, monkeypatch, tmp_path):
    made = tmp_path / "made"

    class Machine(gym.Env):
        metadata = {"instances_coexist": False}
        observation_space = action_space = Box(-1, 1, (1,))

        def __init__(self):
            with made.open("a") as file:
                file.write("once")

    monkeypatch.setitem(gym.registry, "Machine-v0", gym.envs.registration.EnvSpec("Machine-v0", Machine))
    rule(num_envs=8)
    preflight.preflight(experiment := load_experiment(write("base: {env: Machine-v0, env_steps: {grid: [400, 800]}}")))
    for cell in experiment.cells:
        setting = cell.setting
        assert resolve(setting, spaces=preflight.known_spaces[setting.key]).setting.algorithm.num_envs == 1
    assert made.read_text() == "once"


def test_the_report_and_mlflow_show_what_was_trained(write, tmp_path, rule, capsys, ray_session):
    rule(lr=0.0125, normalize={"observations": True})
    path, store = write(BASE), Store(str(tmp_path / "store"))
    [member] = store.enrol("study", [trial := only_trial(path)])
    record, before = train(trial, store), parameters(member)
    lines, after = record.origin.choice.lines, parameters(member, record)
    assert before.items() < after.items() and before["algorithm.recommended"] == "true"
    assert (after["algorithm.type"], after["algorithm.lr"], after["normalize.observations"]) == (
        "ppo",
        "0.0125",
        "true",
    )
    assert tags(member, record, None)["recommended"].splitlines() == lines

    rule(lr=0.5)
    status, output = in_this_process(capsys, "report", path, "--storage", tmp_path / "store")
    assert status == 0 and "The recommended learner on Pendulum-v1" in output and "counted as outdated" in output
    folder = tmp_path / "store/reports/study"
    for text in (output, (folder / "index.html").read_text(), (folder / "summary.md").read_text()):
        assert all(line in text for line in lines)
    assert yaml.safe_load((folder / "resolved.yaml").read_text())["every_cell"]["algorithm.lr"] == 0.0125
    for command in (["evaluate"], ["export", "--output", tmp_path / "policy.onnx"]):
        assert in_this_process(capsys, *command, record.id, "--storage", tmp_path / "store")[0] == 0


@pytest.mark.slow
def test_plan_imports_neither_torch_nor_ray(write, tmp_path):
    result = cli("plan", write(BASE), "--storage", tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "algorithm: {type: " in result.stdout and "gymnasium" in imported
    assert imported.isdisjoint({"torch", "ray", "mlflow", "sklearn"})


def test_a_chosen_schedule_and_network_paste_as_they_are(write, rule):
    rule(lr=lambda env_steps: [[0, 1e-5], [env_steps, 0]], network={"type": "cnn"}, max_kl=None)
    resolved = resolve(only_trial(write(BASE)).setting, spaces=SPACES)
    assert only_trial(write(f"{BASE}  {resolved.choice.lines[0]}")).setting == resolved.setting
    assert not Choice.model_validate_json(resolved.choice.model_dump_json()).why_outdated()


def test_a_learner_that_finds_no_reward_has_failed_and_is_not_called_untrained(rule, tmp_path, ray_session):
    rule(zero_output_layers=True)
    setting = Setting(env="MountainCar-v0", env_steps=400, corrector={"type": "toys:Zeros"}, evaluation={"episodes": 1})
    record = train(Trial(setting, 0, {}), Store(str(tmp_path)))
    assert record.score == -200 and not record.never_trained


@pytest.mark.parametrize(("env_steps", "warns"), [(50_000, True), (200_000, False)])
def test_kept_checkpoints_are_doubted_where_a_larger_budget_gets_another_learner(write, env_steps, warns):
    experiment = load_experiment(write(f"keep_checkpoints: true\nbase: {{env: CartPole-v1, env_steps: {env_steps}}}"))
    preflight.preflight(experiment)
    assert any("algorithm.policy_tau would then differ" in each for each in preflight.doubts(experiment)) == warns
