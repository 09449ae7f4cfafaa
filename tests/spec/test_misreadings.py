"""Input that would be read as something other than what its writer meant."""

import pytest

from robust_rllib.errors import InputError
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.reading import read_yaml
from robust_rllib.spec.selection import keywords_of

BASE = """\
seeds: 2
base:
  env: Pendulum-v1
  env_steps: 4000
  env_kwargs: {g: 9, options: {wind: 1}}
  algorithm: {type: ppo, lr: 1e-3, network: {type: cnn, channels: [4]}}
  perturbation: {type: gaussian, sigma: 1}
  corrector: {type: re}
  evaluation: {env_kwargs: {g: 3}}
axes:
  method:
    A: {}
"""
FAST = "    B: {algorithm: {lr: 1e-2}}\n"


def refusal(path, **options):
    with pytest.raises(InputError) as raised:
        load_experiment(path, **options)
    assert str(raised.value).startswith(path)
    return str(raised.value)


@pytest.mark.parametrize(
    ("option", "change", "key"),
    [
        (FAST, "algorithm.lr=0.5", "algorithm.lr"),
        (FAST, "algorithm={lr: 0.5}", "algorithm.lr"),
        (FAST, "algorithm.lr={grid: [0.1, 0.2]}", "algorithm.lr"),
        (FAST, "base.algorithm.lr=0.01", "algorithm.lr"),
        (FAST, "axes.method.B.algorithm.lr=0.001", "algorithm.lr"),
        ("    B: {algorithm: {gamma: 0.5}}\n", "axes.method.B.algorithm.gamma=0.99", "algorithm.gamma"),
        ("    B: {perturbation: {sigma: {grid: [1, 2]}}}\n", "perturbation.sigma=3", "perturbation.sigma"),
        ("    B: {corrector: {lr: 0.1}}\n", "corrector=null", "corrector.lr"),
        ("    B: {corrector: null}\n", "base.corrector=null", "corrector"),
    ],
)
def test_a_set_may_not_make_two_options_the_same(write, option, change, key):
    message = refusal(write(BASE + option), sets=["env_steps=8000", change])
    assert f"line 13: axes.method.B.{key}: --set {change} makes 'A' and 'B' the same trials" in message
    assert "--only" in message


def test_nor_where_the_file_is_whole_only_with_another_set(write):
    path = write(BASE.replace("  env_steps: 4000\n", "") + FAST)
    assert len(load_experiment(path, sets=["env_steps=10"]).cells) == 2
    assert "the same trials" in refusal(path, sets=["env_steps=10", "algorithm.lr=0.5"])


def test_nor_may_a_search(write):
    search = "search:\n  space:\n    algorithm.gamma: {grid: [0.5]}\n    algorithm.lr: {grid: [0.1, 0.2]}\n"
    assert "line 17: search.space.algorithm.lr: searching this makes 'A' and 'B'" in refusal(
        write(BASE + FAST + search)
    )


@pytest.mark.parametrize("twin", ["{}", "{algorithm: {lr: 0.001}}", "{algorithm: {gamma: 0.99}}"])
@pytest.mark.parametrize("change", ["algorithm.lr=0.5", "perturbation.sigma=3", "base.env_steps={grid: [1, 2]}"])
def test_options_that_the_file_makes_the_same_stay_valid(write, twin, change):
    path = write(BASE.replace("sigma: 1", "sigma: {grid: [1, 2]}") + f"    B: {twin}\n")
    cells = load_experiment(path, sets=[change]).cells
    assert len({cell.setting.identity for cell in cells}) == len(cells) / 2


def test_a_set_that_leaves_options_distinct_says_which_labels_to_check(write, caplog):
    path = write(BASE + "    B: {algorithm: {lr: 1e-2, gamma: 0.5}}\n")
    load_experiment(path, sets=["env_steps=10"])
    load_experiment(path, sets=["algorithm.lr=0.5"], only=["method=A"])
    assert not caplog.text
    assert [cell.setting.algorithm.lr for cell in load_experiment(path, sets=["algorithm.lr=0.5"]).cells] == [0.5, 0.5]
    assert "--set replaces the algorithm.lr that is written under 'B'" in caplog.text
    assert len(load_experiment(write(BASE + FAST), sets=["algorithm.lr=0.5"], only=["method=B"]).cells) == 1


@pytest.mark.parametrize(
    ("key", "cleared"),
    [
        ("corrector", None),
        ("perturbation", None),
        ("env_kwargs", {}),
        ("env_kwargs.options", None),
        ("evaluation.env_kwargs", {}),
        ("algorithm.network", {"type": "mlp"}),
    ],
)
def test_an_empty_mapping_over_something_is_refused_and_null_clears_it(write, key, cleared):
    def option(value):
        for name in reversed(key.split(".")):
            value = f"{{{name}: {value}}}"
        return write(f"{BASE}    B: {value}\n")

    message = refusal(option("{}"))
    assert f"line 13: axes.method.B.{key}: {{}} changes nothing, so base.{key}." in message
    assert f"`{key.rpartition('.')[2]}: null`" in message
    assert f"--set {key}: {{}} changes nothing" in refusal(write(BASE), sets=[f"{key}={{}}"])

    for experiment in (load_experiment(option("null")), load_experiment(write(BASE), sets=[f"{key}=null"])):
        value = experiment.cells[-1].setting.to_dict()
        for name in key.split("."):
            value = value[name]
        assert value == cleared


def test_an_empty_mapping_does_not_undo_another_axis(write):
    axes = "    B: {normalize: {}}\n  units:\n    raw: {normalize: false}\n"
    assert "so axes.units.raw.normalize would still hold" in refusal(write(BASE + axes))


@pytest.mark.parametrize("none", ["", "  corrector: null\n", "  corrector: {}\n"])
def test_an_empty_mapping_over_nothing_stays_valid(write, none):
    path = write(BASE.replace("  corrector: {type: re}\n", none) + "    B: {corrector: {}, algorithm: {}}\n")
    for sets in ([], ["corrector={}"]):
        first, second = load_experiment(path, sets=sets).cells
        assert first.setting == second.setting
        assert first.setting.corrector is None


@pytest.mark.parametrize(
    ("key", "value", "number"),
    [
        ("env_steps", "{grid: [12,500, 25,250]}", "12,500"),
        ("env_steps", "{grid: [125,500,\n    250,250]}", "125,500"),
        ("env_steps", "{grid: [500, 1,500]}", "1,500"),
        ("env_steps", "{grid: [12,500]}", "12,500"),
        ("env_steps", "{grid: [12,500,25,250]}", "12,500,25,250"),
        ("env_steps", "{grid: [500, 10.000]}", "10.000"),
        ("env_steps", "10.000", "10.000"),
        ("sizes", "[10,000]", "10,000"),
        ("sizes", "[1,00,000]", "1,00,000"),
        ("sizes", "[1,250,500, 2,500,750]", "1,250,500"),
        ("rates", "[0,1, 0,5]", "0,1"),
        ("rates", "[0,05]", "0,05"),
        ("rates", "[[1, 2], [2,5e-3, 1]]", "2,5e-3"),
        ("rates", "{mass: 1,5}", "1,5"),
        ("reward_range", "[-12,5, 0]", "-12,5"),
        ("hidden", "[1,024]", "1,024"),
        ("hidden", "[1,500, 300]", "1,500"),
    ],
)
def test_a_separator_inside_a_number_is_refused(write, key, value, number):
    for message, place in (
        (refusal(write(f"seeds: 2\nbase:\n  {key}: {value}\n")), f"line 3: base.{key}"),
        (refusal(write(f"search:\n space:\n  a.{key}: {value}\n")), f"line 3: search.space.a.{key}"),
        (refusal(write(BASE), sets=[f"{key}={value}"]), f"--set {key}="),
    ):
        assert place in message
        assert f": {number} would be" in message
        assert "Write" in message
    with pytest.raises(InputError, match="would be"):
        keywords_of("--env-kwargs", [f"{key}={value}"])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("any", value) for value in ("[64,64]", "[256,256]", "[64,128]", "[0,1,2]", "[100,200,300]", "[-12,0]")),
        *(("any", value) for value in ("[0,100]", "[0.1,0.5, 0.7]", "[[1,0], [0,1]]", "[0,1,2, 3,4]", "[1,0.5]")),
        *(("any", value) for value in ("[01,02,03]", "['1,000', '2,000']", "{a: 1,2: 3}", "[10.000]")),
        ("env_steps", "{grid: [100,200,300]}"),
        ("env_steps", "{grid: [500,1000,20000]}"),
        ("hidden", "[256,256, 128]"),
        ("hidden", "{grid: [[64,64, 32], [8,8]]}"),
        ("seeds", "[0,1, 2]"),
    ],
)
def test_lists_without_spaces_keep_their_meaning(key, value):
    spaced = value if "'" in value else value.replace(",", ", ")
    assert read_yaml(f"{key}: {value}")[0] == read_yaml(f"{key}: {spaced}")[0]
