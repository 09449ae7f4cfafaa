import sys

import pytest

from robust_rllib.errors import InputError
from robust_rllib.runner.preflight import preflight
from robust_rllib.spec.algorithms import ALGORITHMS, NETWORKS
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.experiment_file import bundled_experiments
from robust_rllib.spec.perturbations import PERTURBATIONS
from robust_rllib.spec.trial import fingerprint
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

STUDY = """\
name: my-study
seeds: 10
base: {algorithm: {type: ppo, lr: 0.0005}, env_steps: 2_000_000}
axes:
  task:
    Hopper: {env: Hopper-v5, reward_range: [0.5, 6.5], algorithm: {gamma: 0.999}}
    Reacher: {env: Reacher-v5, reward_range: [-12, 0]}
  noise:
    gcm: {perturbation: {type: gcm, bins: {grid: [6, 10]}, rate: {grid: [0.1, 0.5]}}}
    gaussian: {perturbation: {type: gaussian, sigma: 1.0}}
  method:
    PPO: {}
    GDRC: {corrector: {type: gdrc}}
    DRC: {corrector: {type: drc}, only: {noise: gcm}}
report: {compare: method, baseline: PPO}
"""
SEARCH = "search: {space: {algorithm.lr: {grid: [1e-3, 1e-4]}}}\nreport:"


def ids(path, **options):
    experiment = load_experiment(path, **options)
    return [trial.id for cell in experiment.cells for trial in cell.trials(experiment.seeds)]


def test_axes_patch_the_base_and_sweeps_multiply(write):
    cells = load_experiment(write(STUDY)).cells
    assert len(cells) == 2 * (4 * 3 + 2)
    labels = {"task": "Hopper", "noise": "gcm", "method": "DRC", "perturbation.bins": 10, "perturbation.rate": 0.5}
    [setting] = [cell.setting for cell in cells if cell.labels == labels]
    assert (setting.algorithm.gamma, setting.algorithm.lr, setting.corrector.bins) == (0.999, 5e-4, 10)


@pytest.mark.parametrize(
    "content",
    [
        STUDY.replace("0.0005", "5e-4").replace("2_000_000", "2e6"),
        STUDY.replace("\n", "\r\n").encode("utf-8-sig"),
        STUDY.encode("utf-16"),
        STUDY.replace("type: gcm", "type: GCM").replace("type: ppo", "type: Ppo"),
        STUDY.replace("seeds: 10", "seeds: 010").replace("sigma: 1.0", "sigma: 1").replace("PPO: {}", "PPO:"),
        STUDY.replace("my-study", "other").replace("Reacher:", "no:") + "resources: {cpus: 2}\n",
        STUDY.replace("type: gdrc", "type: gdrc, window: 20").replace("type: drc", "<<: {type: drc}"),
        STUDY.replace("env_steps", "evaluation: {deterministic: false}, env_steps"),
    ],
)
def test_spelling_names_and_explicit_defaults_change_no_trial(write, content):
    assert ids(write(content, "variant.yaml")) == ids(write(STUDY))


def test_identity_follows_what_decides_the_result(write):
    path, before = write(STUDY), set(ids(write(STUDY)))
    assert len(before) == 280
    assert before < set(ids(path, seeds=11))
    for change in ("env_steps=4000", "algorithm.lr=1e-3", "evaluation.episodes=3", "env_kwargs.frame_skip=3"):
        assert before.isdisjoint(ids(path, sets=[change]))
    unused_range = {"only": ["noise=gaussian"], "sets": ["reward_range=[0, 1]"]}
    assert before > set(ids(path, **unused_range))


def test_stored_ids_stay_valid(write):
    """Ids leave defaults out. None may change. A new key needs only a new digest."""
    assert ids(write(STUDY))[0] == "c14d6d4da68048a5"
    kinds = ALGORITHMS | CORRECTORS | PERTURBATIONS | NETWORKS
    defaults = {
        name: {key: repr(field.default) for key, field in kind.settings.model_fields.items() if not field.is_required()}
        for name, kind in kinds.items()
    }
    assert fingerprint(defaults) == "308b478859229871"


def test_only_and_set(write):
    only = ["task=Hopper", "rate=0.50", "method=PPO", "method=DRC"]
    cells = load_experiment(write(STUDY), only=only, sets=["corrector.lr=1e-2"]).cells
    assert [cell.setting.corrector and cell.setting.corrector.lr for cell in cells] == [None, None, 0.01, 0.01]
    assert load_experiment(write(STUDY), sets=["name=renamed", "base.env_steps=5"]).cells[0].setting.env_steps == 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds:", "sedes:", "line 2: sedes: unknown key. Did you mean 'seeds'?"),
        ("seeds: 10", "seeds: 10\nseeds: 3", "line 3: seeds: duplicate key, first on line 2"),
        ("seeds: 10", "seeds: true", "seeds: True is not valid"),
        ("seeds: 10", "seeds: [1, 1]", "repeated seed"),
        ("seeds: 10", "seeds: 100000", "the limit is 200,000"),
        ("my-study", "../up", "cannot name a folder"),
        ("gamma:", "gama:", "line 6: axes.task.Hopper.algorithm.gama: unknown key. Did you mean 'gamma'?"),
        ("type: gdrc", "type: gdcr", "axes.method.GDRC.corrector.type: unknown name 'gdcr'. Did you mean 'gdrc'?"),
        ("0.1, 0.5", "0.1, 1.5", "line 9: axes.noise.gcm.perturbation.rate: 1.5 is not valid"),
        ("0.1, 0.5", "0.1, 0.10", "repeated value"),
        ("{grid: [0.1, 0.5]}", "[0.1, 0.5]", "write {grid: [...]}"),
        ("sigma: 1.0", "sigma: .nan", "finite"),
        ("sigma: 1.0", "sigma: true", "true is not a number"),
        ("2_000_000", "2.5", "base.env_steps: 2.5 is not valid"),
        ("[-12, 0]", "[0, -12]", "line 7: axes.task.Reacher.reward_range: [0, -12] is reversed"),
        (", reward_range: [-12, 0]", "", "Add `reward_range: [low, high]`"),
        ("Reacher-v5", "Raecher-v5", "line 7: axes.task.Reacher.env: 'Raecher-v5': unknown environment. Did you mean"),
        ("Reacher-v5", "Reacher-v5, env_kwargs: {legs: 3}", "cannot be made"),
        (", only: {noise: gcm}", "", "drc needs a number of bins"),
        ("type: gdrc", "type: sr_w", "sr_w needs a confusion matrix"),
        ("type: drc", "type: sr", "too large for sr to discretise"),
        ("type: gdrc", "type: 'nowhere:Thing'", "cannot import nowhere:Thing"),
        ("type: gdrc", "type: 'toys:Aim'", "Derive it from robust_rllib.Corrector"),
        ("type: gdrc", "type: 'toys:Spy', size: 1", "unexpected keyword argument 'size'"),
        ("{noise: gcm}", "{noise: gmc}", "has no option 'gmc'. Did you mean 'gcm'?"),
        ("PPO: {}", "PPO: {algorithm: {gamma: 0.9}}", "two axes set this key"),
        ("baseline: PPO", "baseline: PP0", "Did you mean 'PPO'?"),
        ("type: ppo", "type: dqn", "dqn needs discrete actions"),
        ("type: ppo", "type: td3, n_step: 3", "Set n_step to 1"),
        ("type: ppo", "type: td3, num_learners: 2", "several learners"),
        ("  task:", "\ttask:", "line 5: not valid YAML"),
        ("seeds: 10", "seeds: " + "[" * 2000 + "]" * 2000, "nested more than 24"),
        ("seeds: 10", "seeds: &loop [*loop]", "nested more than 24"),
        ("report:", SEARCH.replace("lr", "rl"), "search.space.algorithm.rl: unknown key"),
        ("report:", SEARCH.replace("grid", "uniform").replace("-3", "-5"), "set method: optuna"),
        ("seeds: 10", "seeds: 1\n" + SEARCH.removesuffix("report:"), "luckiest"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_files_name_the_place_and_the_remedy(write, old, new, message):
    assert old in STUDY
    path = write(STUDY.replace(old, new))
    with pytest.raises(InputError) as raised:
        preflight(load_experiment(path))
    assert str(raised.value).startswith(path)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["task=Hoper"]}, "matches nothing. Did you mean 'Hopper'"),
        ({"only": ["tsk=Hopper"]}, "Did you mean 'task'"),
        ({"only": ["noise=gaussian", "method=DRC"]}, "no trial has all of these"),
        ({"only": ["Hopper"]}, "AXIS=LABEL"),
        ({"sets": ["algorithm.gama=1"]}, "--set algorithm.gama: unknown key"),
        ({"sets": ["env=Walker2d-v5"]}, "labels would be wrong"),
    ],
)
def test_bad_options(write, options, message):
    with pytest.raises(InputError, match=message):
        load_experiment(write(STUDY), **options)


def test_expanding_aliases_is_bounded(write):
    levels = ["k0: &k0 [1, 1, 1, 1, 1, 1, 1, 1, 1]"] + [f"k{n}: &k{n} [{f'*k{n - 1}, ' * 9}]" for n in range(1, 10)]
    with pytest.raises(InputError, match="more than 200,000 values"):
        load_experiment(write("\n".join(levels)))


def test_a_singular_matrix_is_refused_before_training():
    with pytest.raises(InputError, match="singular or badly conditioned"):
        preflight(load_experiment("cartpole-gcm", sets=["perturbation.rate=0.5"]))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pybullet_envs_gymnasium", None)
    with pytest.raises(InputError, match=r"pip install '.\[bullet\]'"):
        preflight(load_experiment("ader-benchmark", only=["task=BulletHumanoid"]))


@pytest.mark.parametrize(("task", "module"), [("DoorKey", "minigrid"), ("Reservoir", "mo_gymnasium")])
def test_an_unseen_task_names_its_extra(monkeypatch, task, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install '.\[unseen\]'"):
        preflight(load_experiment("unseen-tasks", only=[f"task={task}"]))


@pytest.mark.parametrize("name", bundled_experiments())
def test_bundled_experiments_are_valid(name, tmp_path):
    counts = {"mujoco-gcm": 12_000, "mujoco-continuous": 44 * 3 * 20, "ader-search": 110 * 4, "cartpole-gcm": 1000}
    counts |= {"mujoco-gcm-short": 48 * 5}
    ader = ["task=Humanoid", "task=Swimmer"]
    without_extras = {"ader-benchmark": ader, "ader-ablation": ader, "unseen-tasks": ["task=Pusher"]}
    if name != "headline":  # all its tasks need an extra
        preflight(load_experiment(name, only=without_extras.get(name, [])))
    plan = Plan(load_experiment(name), Store(str(tmp_path)))
    assert plan.experiment.name == name
    assert len(plan.missing) == counts.get(name, len(plan.trials))
