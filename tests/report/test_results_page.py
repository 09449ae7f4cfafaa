import pytest

from benchmarks.results import committed, grid, headline, smaller_studies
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
    table = smaller_studies.returns_table("laptop-ader")
    assert "| Here | 130 ± 17 |" in table  # 100, 130 and 160: 30 / sqrt(3)
    assert "TD3" not in table


def test_the_grid_is_scored_by_task_and_set_beside_the_papers_own_counts(finish):
    def score(trial):  # each method is one better than the last, and the largest rate costs four
        value = grid.METHODS.index(trial.labels["method"]) - 4 * (trial.labels["perturbation.rate"] == 0.7)
        return (value + 10) * (1000 if trial.labels["task"] == "Hopper" else 1)

    finish(grid.NAME, score)
    _, _, *rows = (line.split(" | ") for line in grid.summary_table().splitlines())
    assert [row[1][:4] for row in rows] == ["0.38", "0.50", "0.62", "0.75", "0.88"]  # PPO has 4 / 8, or 0 at that rate
    assert [row[2] for row in rows[1:3]] == ["+0.12 [0.12, 0.12]", "+0.25 [0.25, 0.25]"]
    assert [row[4] for row in rows] == ["0", "0", "0", "48", ""]
    assert "| MRC over GDRC | +0.12 [0.12, 0.12] | 48 of 48 |" in grid.leads_table()
    assert "| Hopper | 10 | 0.7 | 6000 (1447.8) |" in grid.returns_table()
    assert grid.figure().axes[0].lines[0].get_ydata().tolist() == [10_000, 10_000, 10_000, 6000]


def test_trials_that_the_experiment_no_longer_has_are_refused(finish, tmp_path):
    (tmp_path / "laptop-ader.csv").write_text("trial_id,cpu_seconds\n0123456789abcdef,1\n")
    with pytest.raises(SystemExit, match="laptop-ader no longer has 1 of the trials"):
        results_page.runs_table()


def test_a_trial_of_an_earlier_revision_is_marked(finish, tmp_path):
    finish("laptop-pendulum", lambda trial: trial.seed)
    path = tmp_path / "laptop-pendulum.csv"
    assert "‡" not in smaller_studies.returns_table("laptop-pendulum")
    path.write_text(path.read_text().replace(",0.25,,\n", ",0.25,corrector.mrc=1,\n", 1))
    assert smaller_studies.returns_table("laptop-pendulum").count("‡") == 1


def test_the_headline_scales_each_task_from_random_to_clean_and_pairs_the_seeds(finish, tmp_path):
    tasks = dict.fromkeys(cell.labels["task"] for cell in committed.experiment_of("headline").cells)
    (tmp_path / "headline-random.csv").write_text("task,return\n" + "".join(f"{task},-100\n" for task in tasks))

    def score(trial):
        if trial.labels["situation"] in ("luck", "clean"):
            return 100 + 10 * (trial.seed - 2)  # so 0 is halfway
        gains = {"clip": -1e6, "GDRC": 0, "auto": 50, "auto with 100 checks": 80 + 20 * (trial.seed - 2)}
        return 10 * (trial.seed - 2) + gains.get(trial.labels["method"], 0)

    finish("headline", score)
    _, _, luck, _, drift, _ = (line.strip("| ").split(" | ") for line in headline.gains_table().splitlines())
    assert luck[1:4] == ["4", "1.00", "none in any trial"]
    # A return below that of random actions counts as 0. The last gain has a standard error of 0.0707 / sqrt(7).
    assert drift[1:3] == ["7", "0.50"] and drift[3].startswith("**-0.50 [")
    assert drift[5:] == ["+0.25", "**+0.40 [0.34, 0.46]**"]
    assert [round(bar.get_width(), 2) for bar in headline.figure().axes[2].patches] == [0.5, 0, 0.5, 0.75, 0.9]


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
    assert smaller_studies.is_far(returns, Published(8, "100", "4", "25")) == far
