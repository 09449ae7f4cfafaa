"""Whole reports: their files, their figures, a browser and LaTeX."""

import base64
import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from browser import browsing, sent_alone
from markdown_it import MarkdownIt
from programs import program

import robust_rllib
from robust_rllib.errors import InputError
from robust_rllib.reporting.figures import correction, training
from robust_rllib.reporting.figures.plotting import Plotter
from robust_rllib.reporting.results import Results
from robust_rllib.spec.experiment import load_experiment
from robust_rllib.store.plan import search_id
from robust_rllib.store.records import Candidate, Failure
from robust_rllib.store.store import Store

LABELS = ["<script>alert(1)</script>", "=1+1", "a_b & 5% |[*", "$\\nothing$ #{~^`", "_é σ 日本 \x1b[31m"]  # noqa: RUF001
SHOWN = [label.replace("\x1b", "\\x1b") for label in LABELS]
CORRECTORS = [None, {"type": "re"}, {"type": "drc"}, {"type": "gdrc"}, {"type": "mrc"}]
GRID = {
    "name": "odd labels",
    "seeds": 2,
    "base": {
        "env": "Reacher-v5",
        "reward_range": [-12, 0],
        "env_steps": 8000,
        "algorithm": {"type": "ppo"},
        "perturbation": {"type": "gcm", "bins": 6, "rate": {"grid": [0.1, 0.5]}},
    },
    "axes": {"@<i>": {label: {"corrector": each} for label, each in zip(LABELS, CORRECTORS, strict=True)}},
    "report": {"compare": "@<i>", "baseline": LABELS[0]},
}
SMALL = "seeds: 2\nbase: {env: 'not_installed:Robot-v0', env_steps: 8000, algorithm: {type: ppo}}\n"


def names(folder, pattern):
    return {path.stem for path in folder.glob(pattern)}


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def grid(fill, tmp_path_factory):
    """A report with a failed trial, a damaged record and a damaged curve, made where Ray and MLflow cannot load."""
    root = tmp_path_factory.mktemp("grid")
    experiment = root / "grid.yaml"
    experiment.write_text(json.dumps(GRID, ensure_ascii=False), "utf-8")
    failed = load_experiment(str(experiment)).cells[2].trials([1])[0].id

    def score(trial):
        return None if trial.id == failed else -50 + 10 * LABELS.index(trial.labels["@<i>"]) + trial.seed

    plan = fill(root, experiment, score)
    plan.store.fail(failed, Failure(message="<b>bad</b> \\end{tabular}\nsecond line"))
    plan.store.files.write(f"records/{plan.trials[0].id}.json", b'{"format": 1}')
    plan.store.files.write(f"curves/{plan.trials[-1].id}.parquet", b"cut short")
    blocked = "import sys; sys.modules.update(dict.fromkeys(['ray', 'mlflow', 'gymnasium', 'torch']))"
    script = f"{blocked}; from robust_rllib.cli import main; main()"
    words = [sys.executable, "-c", script, "report", experiment, "--storage", root]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return root / "reports" / "odd labels", plan, done.stdout


def test_every_table_and_figure_comes_in_each_format(grid):
    folder = grid[0]
    tables = {"returns", "differences", "aggregates", "wins", "task-means", "published", "reward-error", "problems"}
    assert [names(folder, f"tables/*.{suffix}") for suffix in ("csv", "md", "tex")] == [tables] * 3
    figures = {"returns", "return-against-noise", "aggregates", "learning-curves", "reward-error", "per-bin"}
    figures |= {"gdrc-votes", "gdrc-range", "gdrc-loss"}
    assert names(folder, "figures/*.png") == names(folder, "figures/*.pdf") == figures


def test_damaged_files_are_named_and_do_not_stop_the_report(grid):
    _, plan, printed = grid
    assert f"records/{plan.trials[0].id}.json is damaged" in printed
    assert f"curves/{plan.trials[-1].id}.parquet is damaged" in printed


def test_the_terminal_shows_labels_as_text(grid):
    assert SHOWN[-1] in grid[2]
    assert "\x1b" not in grid[2]


def test_trials_csv_has_a_row_per_finished_trial_and_no_formula(grid):
    folder, plan, _ = grid
    rows = rows_of(folder / "trials.csv")
    assert len(rows) == 18
    assert rows[0] == {
        "trial_id": plan.trials[1].id,
        "seed": "1",
        "'@<i>": LABELS[0],
        "perturbation.rate": "0.1",
        "env_steps": "8000",
        "cpu_seconds": "3.0",
        "return": "-49.0",
        "reward_error": "0.25",
    }
    assert {row["'@<i>"] for row in rows} == {LABELS[0], "'=1+1", *LABELS[2:]}
    for path in folder.glob("tables/*.csv"):
        texts = [text for row in rows_of(path) for text in (*row, *row.values())]
        assert not [text for text in texts if re.match(r"[=+@]|-\D", text)]


def test_markdown_shows_labels_as_text(grid):
    tokens = MarkdownIt().enable("table").parse((grid[0] / "tables/returns.md").read_text("utf-8"))
    header = [token.children for token in tokens if token.type == "inline"][1:6]
    assert [[(child.type, child.content) for child in cell] for cell in header] == [[("text", each)] for each in SHOWN]


def test_a_browser_shows_the_page_from_its_one_file(grid, tmp_path):
    with browsing(sent_alone(grid[0] / "index.html", tmp_path)) as page:
        assert page.locator(".finding p").inner_text().startswith(SHOWN[-1])
        assert page.locator("table").first.locator("th").all_inner_texts() == ["rate", *SHOWN]
        assert page.locator("script, b, i").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True] * 9
        links = page.evaluate("[...document.links].map(link => [link.download, link.getAttribute('href')])")
        held = [(name, base64.b64decode(link.partition(",")[2])) for name, link in links if not link.startswith("#")]
        beside = [*grid[0].glob("*/*"), grid[0] / "trials.csv"]
        assert sorted(held) == sorted((path.name, path.read_bytes()) for path in beside)
        with page.expect_download() as saving:
            page.get_by_text("trials.csv", exact=True).click()
        assert saving.value.path().read_bytes() == dict(held)["trials.csv"]
        assert "robust-rllib run " in page.locator("#provenance").inner_text()
        page.set_viewport_size({"width": 360, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("table").evaluate_all("all => all.every(each => each.offsetWidth <= 360)")


def test_links_work_in_a_frame_like_mlflows(grid, tmp_path):
    viewer = tmp_path / "viewer.html"
    viewer.write_text('<iframe sandbox="allow-scripts" width="900" height="600"></iframe>')
    with browsing(viewer.as_uri(), strict=False) as page:
        page.locator("iframe").evaluate(
            "(frame, html) => { frame.src = URL.createObjectURL(new Blob([html], {type: 'text/html'})) }",
            (grid[0] / "index.html").read_text("utf-8"),
        )
        frame = page.frame_locator("iframe")
        for section in ("Correction", "Returns"):
            frame.locator("nav").get_by_text(section).click()
            heading = frame.get_by_role("heading", name=section, exact=True)
            assert 0 <= heading.evaluate("each => each.getBoundingClientRect().top") < 50
        frame.get_by_text("CSV", exact=True).first.click()
        assert "tables/returns.csv" in frame.locator(".hint:visible").inner_text()


def test_the_page_the_summary_and_every_table_and_figure_say_what_was_run(grid):
    folder, plan, printed = grid
    setup = "PPO on Reacher-v5 for 8,000 steps. Noise: 10% or 50% of rewards move to another of 6 bins over [-12, 0]"
    leading = next(each for each in plan.trials if each.labels["@<i>"] == LABELS[-1] and each.seed == 1)
    best = f"Best trial: {leading.id}, seed 1 of"
    for text in (printed, *((folder / name).read_text("utf-8") for name in ("index.html", "summary.md"))):
        assert all(words in " ".join(text.replace("\\", "").split()) for words in (setup, best))
    for path in folder.glob("tables/*"):
        assert setup in re.sub(r"[\\{}]", "", path.read_text("utf-8")), path.name
    for path in folder.glob("figures/*.pdf"):
        assert setup in re.sub(r"[\\{}]", "", path.with_suffix(".tex").read_text("utf-8")), path.name
        assert "8,000 steps" not in " ".join(text_of(path).split()), path.name  # a paper has that in its caption


def test_a_bins_marker_is_as_large_as_the_bin_is_full(grid, monkeypatch):
    results = Results(grid[1])
    monkeypatch.setattr(Plotter, "chart", lambda self, figure, *_: figure)
    shares = np.array([0.8, 0.19, 0.01, 0, 0, 0])
    monkeypatch.setattr(correction, "bin_statistics", lambda *_: (shares, np.where(shares, 0.5, np.nan)))
    (figure,) = correction.per_bin(Plotter(results, results.outcomes, ""))
    assert figure.axes[-1].collections[0].get_sizes()[:3].tolist() == pytest.approx([40, 9.5, 0.5])


def test_the_latex_compiles_and_labels_stay_text(grid, tmp_path):
    folder = grid[0]
    body = [rf"\input{{tables/{path.name}}}\newpage" for path in folder.glob("tables/*.tex")]
    body += [rf"\input{{figures/{path.name}}}\clearpage" for path in folder.glob("figures/*.tex")]
    document = [
        r"\documentclass{article}\usepackage{graphicx}\pdfpagewidth=90cm\begin{document}",
        *body,
        r"\end{document}",
    ]
    (tmp_path / "paper.tex").write_text("\n".join(document))
    words = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", f"-output-directory={tmp_path}"]
    done = subprocess.run([*words, tmp_path / "paper.tex"], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")
    assert all(LABELS[0] in text_of(pdf) for pdf in (tmp_path / "paper.pdf", folder / "figures/per-bin.pdf"))
    assert LABELS[3] in text_of(folder / "figures/learning-curves.pdf")


def text_of(pdf):
    return subprocess.run([program("pdftotext"), pdf, "-"], capture_output=True, text=True, check=True).stdout


def test_learning_curves_draw_the_clean_return_in_each_methods_own_colour(grid, monkeypatch):
    results = Results(grid[1])
    plotter = Plotter(results, results.outcomes, "")
    monkeypatch.setattr(Plotter, "chart", lambda self, figure, *_: figure)
    (returns,), (errors,) = training.learning_curves(plotter), training.reward_error(plotter)
    assert [line.get_ydata()[-1] for line in returns.axes[1].lines] == [-49.5, -39.5, -29.5, -19.5, -10]
    (colours,) = {tuple(line.get_color() for line in panel.lines) for panel in (*returns.axes, *errors.axes)}
    assert len(set(colours)) == 5


def test_without_a_perturbation_nothing_is_called_clean_and_old_files_go(fill, write, command, tmp_path):
    experiment, folder = write(SMALL), tmp_path / "reports/study"
    plan = fill(tmp_path, experiment, lambda trial: trial.seed)
    plan.store.files.write("reports/study/figures/reward-error.png", b"of other options")
    status, printed = command("report", experiment, "--storage", tmp_path)
    assert (status, printed.splitlines()[0]) == (0, "ppo returns 0.500 ± 0.500 in not_installed:Robot-v0.")
    page = re.sub(r'src="[^"]*"', "", (folder / "index.html").read_text("utf-8"))
    assert not re.search(r"clean|true (reward|return)|reward error", page, re.IGNORECASE)
    assert [row["reward_error"] for row in rows_of(folder / "trials.csv")] == ["", ""]
    assert names(folder, "figures/*") == {"returns", "learning-curves"}


@pytest.mark.parametrize(
    ("experiment", "only", "sets", "figures"),
    [
        (
            "ader-search",
            [],
            ["keep_states=50", *(f"search.space.algorithm.{key}={{grid: [1, 2]}}" for key in ("alpha", "kappa"))],
            {"heat-map", "eta", "fall-rate", "visited-states"},
        ),
        ("ader-optuna", [], [], {"search", "eta"}),
        (
            "ablation-bins",
            ["rate=0.1", "perturbation.bins=9", "corrector.bins=8", "corrector.bins=9"],
            [],
            {"against-bins"},
        ),
    ],
)
def test_the_papers_other_figures_appear_with_their_data(fill, command, tmp_path, experiment, only, sets, figures):
    loaded = load_experiment(experiment, seeds=2)
    if loaded.document.search and loaded.document.search.method == "optuna":
        space = loaded.document.search.space
        tried = [Candidate(values={path: space[path].ends[end] for path in space}) for end in (0, 1)]
        Store(str(tmp_path)).write_candidates(search_id(loaded, loaded.cells[0]), tried)
    fill(tmp_path, experiment, lambda trial: int(trial.id[:2], 16), seeds=2, only=only, sets=sets)
    options = [*(f"--only={each}" for each in only), *(f"--set={each}" for each in sets)]
    assert command("report", experiment, "--storage", tmp_path, "--seeds", 2, *options)[0] == 0
    assert names(tmp_path / "reports" / experiment, "figures/*.png") >= figures


def test_an_empty_store_is_named(command, tmp_path):
    status, printed = command("report", "quickstart", "--storage", tmp_path / "nowhere")
    assert status == 2
    assert f"{tmp_path / 'nowhere'} holds no finished trial of 'quickstart'. Run it first" in printed
    assert not (tmp_path / "nowhere").exists()


def test_a_store_filled_under_other_options_says_so(fill, write, command, tmp_path):
    fill(tmp_path, write(SMALL), lambda trial: 1, sets=["env_steps=4000"])
    status, printed = command("report", write(SMALL), "--storage", tmp_path)
    assert status == 2
    assert "Left out: 2 earlier results of this study" in printed and "env_steps was 4000" in printed


def test_results_and_curves_come_as_data_frames(fill, write, tmp_path):
    experiment = write(SMALL + "axes: {method: {A: {}, B: {corrector: {type: re}}}}")
    plan = fill(tmp_path, experiment, lambda trial: 10 * (trial.labels["method"] == "B") + trial.seed)
    plan.store.files.write(f"records/{plan.trials[0].id}.json", b"")
    with pytest.warns(UserWarning, match=f"{plan.trials[0].id}.json is damaged"):
        results = robust_rllib.load_results(experiment, tmp_path)
    assert results.trials.groupby("method")["return"].mean().to_dict() == {"A": 1, "B": 10.5}
    assert results.trials["reward_error"].isna().all()
    curves = results.curves("observed_return")
    assert list(curves) == ["trial_id", "seed", "method", "env_steps", "observed_return"]
    assert curves.query("env_steps == 8000")["observed_return"].tolist() == results.trials["return"].tolist()
    assert results.curves().groupby("method")["critic_loss"].count().to_dict() == {"A": 0, "B": 40}
    with pytest.raises(InputError, match="Did you mean 'observed_return'"):
        results.curves("observed_retrun")
