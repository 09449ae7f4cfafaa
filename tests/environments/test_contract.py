import json
import math

import pytest
from command import cli
from numpy.testing import assert_array_equal
from trials import environment, train, trial

from robust_rllib.environments.probe import ProbeRequest, probe
from robust_rllib.errors import InputError
from robust_rllib.runner import environment_check as check
from robust_rllib.runner.preflight import preflight
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.trial import EnvironmentSettings
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store


@pytest.fixture
def load(write):
    def load_base(keys, algorithm="ppo", **options):
        return load_experiment(write(f"base: {{env_steps: 400, algorithm: {{type: {algorithm}}}, {keys}}}"), **options)

    return load_base


@pytest.fixture
def checked(load, monkeypatch):
    """The findings of `check`, as text. The probes stay in this process, which is quicker."""
    monkeypatch.setattr(check, "probe_apart", lambda requests, *_: [probe(each, 1000) for each in requests])

    def findings(keys, algorithm="ppo", **options):
        experiment = load(keys, algorithm, **options)
        preflight(experiment)
        found = check.check_environments(experiment, experiment.cells, print)
        return "\n".join(finding.text for each in found.values() for finding in each)

    return findings


def odd(quirk, more=""):
    return f"env: 'plants:Odd-v0', env_kwargs: {{quirk: {quirk}, {more}}}"


@pytest.mark.parametrize("quirk", ["array", "scalar", "list", "huge"])
def test_what_is_unambiguous_trains(checked, quirk, tmp_path, ray_session):
    assert "without a fault" in checked(odd(quirk))
    store = Store(str(tmp_path))
    record = train(trial(env="plants:Odd-v0", env_kwargs={"quirk": quirk}, env_steps=400, keep_states=2), store)
    assert record.evaluation_returns == [20, 20]
    assert_array_equal(store.arrays("states", record.id)["states"], [[0.5], [0.5]])


@pytest.mark.parametrize(
    ("keys", "cause", "remedy"),
    [
        ("env: 'plants:Seedless-v0', env_kwargs: {quirk: a}", "old Gym API", "seed=None"),
        (odd("old reset"), "old Gym API", "(observation, info)"),
        (odd("old step"), "old Gym API", "terminated, truncated"),
        (odd("old step", "max_episode_steps: -1"), "old Gym API", "terminated, truncated"),
        (odd("vector"), "the reward is a vector", "RewardWrapper"),
        (odd("none"), "the reward is None", "Return a float"),
        (odd("text"), "field 'order' is a Text", "filter_keys: ['level']"),
        (odd("sequence"), "not a fixed number", "makes them a Box"),
        (odd("wide"), "does not fit Box", "observation_space"),
        (odd("category"), "is -1, which does not fit Discrete(3)", "observation_space"),
        (odd("raises"), "RuntimeError: the valve is stuck", "Mend"),
        ("env: FetchReach-v4", "unknown environment", "module:Env-v0"),
        ("env: 'plants:SelfNormalising-v0'", "NormalizeReward keeps", "`normalize`"),
        ("env: CartPole-v1, wrappers: [{type: NormalizeObservation}]", "NormalizeObservation keeps", "`normalize`"),
        ("env: CartPole-v1, wrappers: [{type: ClipRewards}]", "base.wrappers", "Did you mean 'ClipReward'?"),
        ("env: CartPole-v1, wrappers: [{type: TimeLimit, steps: 3}]", "argument 'steps'", "its keys"),
        ("env: CartPole-v1, wrappers: [TimeLimit]", "base.wrappers.0", "{type: FlattenObservation}"),
        ("env: 'plants:Dial-v0', true_reward: ture", "missing from a step's info", "Did you mean 'true'?"),
        ("env: 'plants:Dial-v0', evaluation: {env_kwargs: {bounds: [0, 9]}}", "evaluation.env_kwargs", "not fit"),
        ("env: 'plants:Dial-v0', evaluation: {env_kwargs: {wind: 9}}", "evaluation.env_kwargs", "'wind'"),
        ("env: CartPole-v1, normalize: sometimes", "base.normalize: 'sometimes'", "auto, true or false"),
        ("env: CartPole-v1, normalize: {reward: true}", "unknown key", "Did you mean 'rewards'?"),
        (odd("a", "limit: .nan"), "env_kwargs.limit", "finite number"),
        ("env: FrozenLake-v1, env_kwargs: {is_slippery: no}", "env_kwargs.is_slippery", "Write false"),
        (odd("a", "flag: OFF"), "env_kwargs.flag", "'OFF' in quotes"),
        (odd("a", "limit: {deep: [1, n]}"), "limit.deep.1", "Write false"),
        (odd("a", "flag: {grid: [yes, false]}"), "env_kwargs.flag", "Write true"),
        (odd("a") + ", evaluation: {env_kwargs: {flag: no}}", "evaluation.env_kwargs.flag", "Write false"),
        (odd("a") + ", wrappers: [{type: 'plants:Times', factor: 2, strict: no}]", "wrappers.0.strict", "false"),
        (odd("a") + ", corrector: {type: 'toys:Spy', offset: off}", "corrector.offset", "Write false"),
    ],
)
def test_the_rest_is_refused_with_its_place_cause_and_remedy(checked, keys, cause, remedy):
    with pytest.raises(InputError) as raised:
        checked(keys)
    assert all(part in str(raised.value) for part in ("study.yaml: line 1: base.", cause, remedy)), raised.value


def test_more_refusals(checked, tmp_path):
    with pytest.raises(InputError, match="stand for infinity"):
        checked(odd("huge"), "td3")
    with pytest.raises(InputError, match=r"--set env_kwargs\.flag: no could be"):
        checked(odd("a"), sets=["env_kwargs.flag=no"])
    alone = f"env: 'plants:Client-v0', env_kwargs: {{log: {tmp_path}/log, most: 1}}"
    with pytest.raises(InputError, match=r"second instance fails .*num_envs to 1"):
        checked(alone)
    assert "without a fault" in checked(alone, "ppo, num_envs: 1")


@pytest.mark.parametrize(
    ("keys", "finding"),
    [
        (odd("nan"), "Problem: it gave a non-finite reward"),
        (odd("raises", "after: 7"), "Problem: it raised an error after 7 steps"),
        (odd("unseeded"), "trials may not repeat"),
        ("env: 'plants:Cart-v0', env_kwargs: {length: 0}", "Evaluation will cut one at 200,000 steps"),
        ("env: 'plants:Dial-v0', env_kwargs: {shown: [294, 2]}", "Observations: normalised, since feature 0"),
        ("env: 'plants:Dial-v0', env_kwargs: {shown: [294, 2]}, normalize: no", "as asked, though feature 0"),
        ("env: 'plants:Dial-v0', env_kwargs: {shown: [0, 40]}", "If learning is poor, set `normalize: true`"),
        ("env: 'plants:Dial-v0', env_kwargs: {bounds: [5, 35]}", "Actions: normalised"),
        ("env: 'plants:Dial-v0', perturbation: {type: 'toys:AddHundred'}", "about 100 in size"),
        ("env: Pendulum-v1", "Observations: left as they are.\nActions: left as they are.\nRewards: left as they are."),
    ],
)
def test_findings(checked, keys, finding):
    assert finding in checked(keys)


def test_an_error_on_the_driver_does_not_stop_a_cluster_from_trying():
    settings = EnvironmentSettings(env="plants:Odd-v0", env_kwargs={"quirk": "raises"})
    found = probe(ProbeRequest(settings, several=False, on_this_machine=False), 1000)
    assert found.refusal is None and "the valve is stuck" in found.fault


def test_the_command_survives_a_crash_and_plan_never_steps(write, tmp_path):
    log = tmp_path / "log"
    path = write(f"""\
base: {{env_steps: 400, algorithm: {{type: ppo}}}}
axes:
  case:
    crashes: {{{odd("exits")}}}
    sound: {{env: "plants:Client-v0", env_kwargs: {{log: {log}}}}}
""")
    assert cli("plan", path, "--storage", tmp_path).returncode == 0
    assert log.read_text().split() == ["open", "close"]
    result = cli("check", path)
    assert result.returncode == 2
    assert "its process died" in result.stdout and "random steps without a fault" in result.stdout
    assert cli("check", path, "--only", "case=sound").returncode == 0


def test_text_and_infinity_reach_the_environment_and_the_store(load, tmp_path):
    experiment = load(odd("a", "mode: off, flag: 'no', limit: {grid: [.inf, -.inf, null]}"))
    preflight(experiment)
    store = Store(str(tmp_path))
    trials = Plan(experiment, store).trials
    assert len({each.id for each in trials}) == 3
    store.enrol("study", trials)
    for member, limit in zip(store.members("study"), (math.inf, -math.inf, None), strict=True):
        env = environment(member.setting["env"], env_kwargs=member.setting["env_kwargs"])
        assert env.unwrapped.given == ("off", "no", limit)
        assert json.dumps(member.labels, allow_nan=False)


def test_wrappers_apply_in_order_in_training_and_evaluation(tmp_path, ray_session):
    wrappers = [
        {"type": "plants:Times", "factor": 3},
        {"type": "ClipReward", "max_reward": 5},
        {"type": "FrameStackObservation", "stack_size": 2},
        {"type": "TimeLimit", "max_episode_steps": 3},
    ]
    store = Store(str(tmp_path))
    record = train(trial(env="toys:Count-v0", wrappers=wrappers, env_steps=400, keep_states=1), store)
    assert (record.observed_return, record.score, record.cut_episodes) == (13, 13, 0)
    assert store.arrays("states", record.id)["states"].shape == (1, 2)


def test_each_new_key_changes_a_trials_id_unless_it_is_the_default(load):
    def identity(keys="", **options):
        return load(f"env: CartPole-v1, {keys}", **options).cells[0].setting.identity

    defaults = ["normalize: auto", "normalize: {rewards: Auto}", "wrappers: []", "evaluation: {max_steps: null}"]
    assert {identity(keys) for keys in defaults} == {identity()}
    others = ["normalize: true", "normalize: false", "normalize: {actions: false}", "true_reward: a", ""]
    others += ["evaluation: {max_steps: 5}", "evaluation: {env_kwargs: {a: 1}}", "env_kwargs: {a: 1}"]
    others += [f"wrappers: [{{type: TimeLimit, max_episode_steps: {steps}}}]" for steps in (1, 2)]
    assert len({identity(keys) for keys in others}) == len(others)
    patched = identity("normalize: true", sets=["normalize.rewards=false"])
    assert patched == identity("normalize: {observations: true, actions: true, rewards: false}")
