import pytest

from robust_rllib.reporting.aggregate_tables import aggregate_tables
from robust_rllib.reporting.comparisons import comparisons_of
from robust_rllib.reporting.published import departures, published_for
from robust_rllib.reporting.results import Results
from robust_rllib.spec.experiment import load_experiment


@pytest.fixture(scope="module")
def table_8(fill, tmp_path_factory):
    """The aggregate tables of a store in which each trial of mujoco-gcm returns its cell's published mean."""
    storage = tmp_path_factory.mktemp("table-8")
    plan = fill(storage, "mujoco-gcm", lambda trial: float(published_for(trial.setting).mean), curves=False, seeds=1)
    (comparison,) = comparisons_of(Results(plan))
    return {table.name: table for table in aggregate_tables(comparison, "")}


def test_table_8_gives_the_means_of_table_2(table_8):
    means = {row["task"]: row["mean"] for row in table_8["task-means"].data if row["method"] == "DRC"}
    table_2 = {"Hopper-v5": 2677.5, "HalfCheetah-v5": 2127.3, "Walker2d-v5": 2058.6, "Reacher-v5": -7.8}
    assert means == pytest.approx(table_2, abs=0.051)


def test_table_8_gives_the_win_and_tie_counts(table_8):
    def counts(contest):
        return {row["method"]: row[contest] for row in table_8["wins"].data if row[contest] is not None}

    assert counts("without DRC, SR and SR_W") == {"PPO": 6, "RE": 12, "GDRC": 44}
    # The paper's text says 44 for DRC; its own table gives 45.
    assert counts("without GDRC and MRC") == {"PPO": 3, "RE": 11, "SR_W": 7, "DRC": 45}


@pytest.mark.parametrize(
    ("name", "table", "cells"),
    [
        ("mujoco-clean", 4, 12),
        ("pendulum-gcm", 5, 24),
        ("cartpole-gcm", 6, 20),
        ("mujoco-gcm", 8, 240),
        ("mujoco-continuous", 9, 132),
    ],
)
def test_each_cell_of_a_reproduction_has_its_own_row_and_departs_only_in_version(name, table, cells):
    settings = [cell.setting for cell in load_experiment(name).cells]
    rows = [published_for(setting) for setting in settings]
    assert len({id(row) for row in rows if row.table == table}) == cells
    for setting, row in zip(settings, rows, strict=True):
        version = "v2" if setting.env.startswith("Reacher") else "v3"
        assert departures(setting, row) == ([] if table in (5, 6) else [f"{setting.env}, not {version}"])


def test_a_smaller_budget_and_other_keys_are_flagged():
    setting = load_experiment("reacher-cell", only=["method=DRC"], sets=["algorithm.lr=0.01"]).cells[0].setting
    assert departures(setting, published_for(setting)) == [
        "Reacher-v5, not v2",
        "240,000 steps, not 2,000,000",
        "algorithm.lr 0.01, not 0.0003",
    ]


def test_rows_are_matched_by_setting_whatever_the_label(write):
    experiment = write("""
base: {env: Hopper-v5, reward_range: [0.5, 6.5], env_steps: 9000, algorithm: {type: ppo},
       perturbation: {type: gcm, bins: 6, rate: 0.1}}
axes:
  method:
    DRC: {}
    anything: {corrector: {type: drc}}
    plain loss: {corrector: {type: drc, loss: plain}}
    other bins: {corrector: {type: drc, bins: 8}}
    no window: {corrector: {type: gdrc, window: null}}
    PPO: {algorithm: {type: td3}}
    other rate: {perturbation: {rate: 0.2}}
""")
    rows = [published_for(cell.setting) for cell in load_experiment(experiment).cells]
    assert [row and row.text for row in rows] == ["2699.0 ± 76.3 (50)", "2786.9 ± 60.9 (50)", *[None] * 5]
