"""Input that would be read as something other than what its writer meant."""

import pytest
import yaml

from robust_rllib.errors import InputError
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.overrides import keywords_of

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


def with_key(key, value):
    """An experiment whose line 13 gives that key, by its dotted path."""
    for name in reversed(key.split(".")):
        value = f"{{{name}: {value}}}"
    return f"{BASE}    B: {value}\n"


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
        return write(with_key(key, value))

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
        ("env_steps", "{grid: [125,500,\n      250,250]}", "125,500"),
        ("env_steps", "{grid: [500, 1,500]}", "1,500"),
        ("env_steps", "{grid: [1,5e6, 2e6]}", "1,5e6"),
        ("env_steps", "{grid: [12,500]}", "12,500"),
        ("env_steps", "{grid: [12,500,25,250]}", "12,500"),
        ("env_steps", "{grid: [500, 10.000]}", "10.000"),
        ("env_steps", "{grid: [10.000,500]}", "10.000"),
        ("env_steps", "10.000", "10.000"),
        ("evaluation.every", "10.000", "10.000"),
        ("algorithm.train_batch_size", "4.000", "4.000"),
        ("algorithm.hidden", "[1,024]", "1,024"),
        ("algorithm.hidden", "[1,500, 300]", "1,500"),
        ("algorithm.hidden", "[1.000, 300]", "1.000"),
        ("algorithm.gamma", "{grid: [0,9, 0,99]}", "0,9"),
        ("corrector.blend_epochs", "{grid: [0,5, 1]}", "0,5"),
        ("reward_range", "[-12,5, 0]", "-12,5"),
        ("env_kwargs.sizes", "[10,000]", "10,000"),
        ("env_kwargs.sizes", "[1,00,000]", "1,00,000"),
        ("env_kwargs.sizes", "[1,250,500, 2,500,750]", "1,250,500"),
        ("env_kwargs.rates", "[0,1, 0,5]", "0,1"),
        ("env_kwargs.rates", "[0,05]", "0,05"),
        ("env_kwargs.rates", "[[1, 2], [2,5e-3, 1]]", "2,5e-3"),
        ("env_kwargs.rates", "{mass: 1,5}", "1,5"),
    ],
)
def test_a_separator_inside_a_number_is_refused(write, key, value, number):
    swept = value if value.startswith("{grid") else f"{{grid: [{value}]}}"
    for message, place in (
        (refusal(write(with_key(key, value))), f"line 13: axes.method.B.{key}"),
        (refusal(write(f"{BASE}search:\n space:\n  {key}: {swept}\n")), f"search.space.{key}"),
        (refusal(write(BASE), sets=[f"{key}={value}"]), f"--set {key}"),
    ):
        assert place in message
        assert "--set" in place or ": line " in message
        assert f": {number} would be" in message
        assert "Write" in message
    if key.startswith("env_kwargs"):
        with pytest.raises(InputError, match=f"{number} would be"):
            keywords_of("--env-kwargs", [f"{key}={value}"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds: 2", "seeds: 1.000", "line 1: seeds: 1.000 would be read as 1"),
        ("seeds: 2", "seeds: [12,345, 7]", "line 1: seeds.0: 12,345 would be split"),
        ("seeds: 2", "seeds: 2\nsearch: {space: {env_steps: {integer: [1.000, 9.000]}}}", "1.000 would be read"),
        ("env_steps: 4000", "env_steps: 12,500", "line 4: base.env_steps: '12,500' is not valid"),
        ("type: gaussian, sigma: 1", "type: confined, steps: [{type: clean}], env_steps: [5.000, null]", "5.000 would"),
        ("type: gaussian, sigma: 1", "type: confined, steps: [{type: clean}], env_steps: [12,500]", "12,500 would"),
        ("type: ppo", "type: sac, target_entropy: {grid: [-0,5, -1]}", "-0,5 would be split"),
        ("type: ppo", "type: 'my:Config', hidden: [1,500, 300]", "line 6: base.algorithm.hidden: 1,500 would"),
    ],
)
def test_and_so_under_the_keys_that_have_a_form_of_their_own(write, old, new, message):
    assert message in refusal(write(BASE.replace(old, new)))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(
            ("env_kwargs.any", value)
            for value in (
                *("[64,64]", "[256,256]", "[64,128]", "[0,1,2]", "[100,200,300]", "[-12,0]", "[0,100]", "[1,0.5]"),
                *("[0.1,0.5, 0.7]", "[[1,0], [0,1]]", "[0,1,2, 3,4]", "[01,02,03]", "{a: 1,2: 3}", "[10.000]"),
            )
        ),
        ("env_steps", "{grid: [100,200,300]}"),
        ("env_steps", "{grid: [500,1000,20000]}"),
        ("perturbation.sigma", "{grid: [10.000,200]}"),
        ("algorithm.train_batch_size", "{grid: [64,128]}"),
        ("algorithm.hidden", "[256,256, 128]"),
        ("algorithm.hidden", "{grid: [[64,64, 32], [8,8]]}"),
        ("algorithm.network.channels", "[16,32, 32]"),
        ("algorithm", "{type: 'my:Config', hidden: [256,256, 128]}"),
        ("corrector", "{type: gdrc, candidates: [2,4, 6]}"),
    ],
)
def test_lists_without_spaces_keep_their_meaning(write, key, value):
    def read(value):
        cells = load_experiment(write(with_key(key, value))).cells
        # The safe dumper takes nothing but Python's own numbers.
        return yaml.safe_dump([(cell.labels, cell.setting.model_dump(), cell.setting.identity) for cell in cells])

    assert read(value) == read(value.replace(",", ", "))


def test_so_do_seeds_and_quoted_text(write):
    assert load_experiment(write(BASE.replace("seeds: 2", "seeds: [0,1, 2]"))).seeds == (0, 1, 2)
    assert keywords_of("--env-kwargs", ["sizes=['1,000', '2,000']"]) == {"sizes": ["1,000", "2,000"]}
