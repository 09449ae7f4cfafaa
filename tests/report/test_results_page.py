import pytest

from benchmarks.results import committed, evidence_tables, paper_tables
from benchmarks.results import page as results_page
from robust_rllib.reporting.published import Published
from robust_rllib.store.store import Store


@pytest.mark.parametrize("path", results_page.PAGES, ids=lambda path: path.name)
def test_a_page_is_what_the_committed_trials_give(path):
    # It also fails once a change has given the trials other ids, or has outdated some that the page does not mark.
    page = path.read_text("utf-8")
    assert "<!-- end -->" in page
    assert results_page.rebuilt(page) == page


@pytest.mark.parametrize("name", committed.EXPERIMENTS)
def test_every_committed_trial_that_is_outdated_is_marked(name):
    assert committed.rows_of(name) == list(committed.committed(name).values()) != []


@pytest.fixture
def finish(tmp_path, monkeypatch, fill):
    """Commits the trials of a made-up store, each time another, to an empty folder."""
    monkeypatch.setattr(committed, "FOLDER", tmp_path)
    stores = (tmp_path / f"machine {number}" for number in range(9))

    def collect(name, score):
        fill(folder := next(stores), name, score, curves=False)
        committed.collect(name, [Store(str(folder))])

    return collect


def test_parts_run_on_two_machines_add_up_and_a_cell_waits_for_all_its_seeds(finish):
    finish("laptop-ader", lambda trial: 100 if trial.seed == 0 else None)
    finish("laptop-ader", lambda each: 100 + 30 * each.seed if each.seed and each.labels["method"] == "ADER" else None)
    assert "[4 of 6]" in results_page.runs_table()
    table = paper_tables.returns_table("laptop-ader")
    assert "| Here | 130 ± 17 |" in table  # 100, 130 and 160: 30 / sqrt(3)
    assert "TD3" not in table


def test_the_figure_shows_each_mean_and_every_seed(finish):
    finish("laptop-pendulum", lambda trial: trial.seed**2 * 3 + trial.labels["perturbation.rate"])
    (panel,) = paper_tables.return_against_rate("laptop-pendulum").axes
    mean, *seeds = (line.get_xydata().tolist() for line in panel.lines[:4])
    assert mean == [[0.5, pytest.approx(5.5)], [0.7, pytest.approx(5.7)]]  # of 0, 3 and 12, plus the rate
    assert [points[0][1] for points in seeds] == [0.5, 3.5, 12.5]


def test_trials_that_the_experiment_no_longer_has_are_refused(finish, tmp_path):
    (tmp_path / "laptop-ader.csv").write_text("trial_id,cpu_seconds\n0123456789abcdef,1\n")
    with pytest.raises(SystemExit, match="laptop-ader no longer has 1 of the trials"):
        results_page.runs_table()


def test_a_trial_of_an_earlier_revision_is_marked(finish, tmp_path):
    finish("laptop-pendulum", lambda trial: trial.seed)
    path = tmp_path / "laptop-pendulum.csv"
    assert "‡" not in paper_tables.returns_table("laptop-pendulum")
    path.write_text(path.read_text().replace(",0.25,,\n", ",0.25,corrector.mrc=1,\n", 1))
    assert paper_tables.returns_table("laptop-pendulum").count("‡") == 1


def test_gains_and_losses_are_marked_and_each_task_weighs_the_same(finish):
    def score(trial):
        shift = {"clip": -4, "GDRC": 1, "auto": 12}.get(trial.labels["method"], 0)
        return (shift + trial.seed) * (1000 if trial.labels["task"] == "Reservoir" else 1)

    finish("unseen-tasks", score)
    row = "| Pusher | none | 2.00 ± 0.71 | -2.00 ± 0.71 ▼ | 3.00 ± 0.71 | 14.0 ± 0.7 ▲ | 2.00 ± 0.71 |"
    assert row in evidence_tables.unseen_returns()
    # Each task runs from -4 to 16, so a mean of 2 scores 6 / 20.
    assert "| Drift | 0.30 | 0.10 | 0.35 | 0.90 | 0.30 |" in evidence_tables.unseen_summary()


@pytest.mark.parametrize(
    ("returns", "far"),
    [
        ([106, 112], False),  # standard errors of 3 and 4 combine to 5
        ([108, 114], True),
        ([140], False),  # one seed of 25 has a spread of 20, which combines to 20.4
        ([141], True),
    ],
)
def test_a_gap_of_two_combined_standard_errors_is_marked(returns, far):
    assert paper_tables.is_far(returns, Published(8, "100", "4", "25")) == far
