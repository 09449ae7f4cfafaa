"""Tables fit the text of an article, and keep every entry."""

import re
import subprocess

import numpy as np
from programs import program

from robust_rllib.report.contents import contents_of
from robust_rllib.report.formats import Strong, Table, to_latex

ARTICLE_TEXT = 345  # points
WORDS = ["PPO", "SR_W", "HalfCheetah-v5", "WWW_MMM", "rate=0.5", "my_plants.boilers:LargeBoilerWithTwoValves-v12", "é"]


def random_table(rng):
    def label():
        return " ".join(rng.choice(WORDS, rng.integers(1, 4)))

    def entry():
        text = f"{rng.normal() * 10 ** rng.integers(4):.2f} ± {rng.random():.2f} (5{', 2 outdated' * rng.integers(2)})"
        return Strong(text) if rng.random() < 0.3 else text

    labels, numbers = rng.integers(1, 4), rng.integers(1, 9)
    rows = [[*(label() for _ in range(labels)), *(entry() for _ in range(numbers))] for _ in range(3)]
    return Table("t", "T", "", [label() for _ in range(labels + numbers)], labels, rows, [])


def typeset(tables, folder):
    """The width of each, and LaTeX's log."""
    body = (rf"\setbox0\hbox{{{to_latex(each)}\unskip}}\typeout{{WIDTH \the\wd0}}\box0\newpage" for each in tables)
    start = r"\documentclass{article}\pdfpageheight=300cm\textheight=290cm\begin{document}"  # no table is too tall
    (folder / "paper.tex").write_text("\n".join([start, *body, r"\end{document}"]))
    words = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace", check=True).stdout
    widths = [float(width) for width in re.findall(r"WIDTH ([\d.]+)pt", log)]
    assert len(widths) == len(tables)
    return widths, log


def test_the_quickstarts_tables_fit(fill, tmp_path):
    plan = fill(tmp_path, "quickstart", lambda trial: -int(trial.id[:2], 16) / 7, curves=False)
    tables = contents_of(plan).tables
    assert "published" in [table.name for table in tables]
    widths, log = typeset(tables, tmp_path)
    assert max(widths) <= ARTICLE_TEXT
    assert "Overfull" not in log


def test_any_table_fits_and_keeps_its_numbers(tmp_path):
    rng = np.random.default_rng(0)
    tables = [random_table(rng) for _ in range(40)]
    widths, log = typeset(tables, tmp_path)
    assert max(widths) <= ARTICLE_TEXT
    assert r"Overfull \hbox" not in log
    words = [program("pdftotext"), "-raw", tmp_path / "paper.pdf", "-"]
    pages = subprocess.run(words, capture_output=True, text=True, check=True).stdout.split("\f")
    for table, page in zip(tables, pages, strict=False):
        means = [entry.split()[0].lstrip("-") for row in table.rows for entry in row[table.labels :]]
        assert [mean for mean in means if mean not in page] == []


def test_a_narrow_table_stays_a_bare_tabular():
    table = Table("t", "T", "Means.", ["method", "return"], 1, [["PPO", Strong("-1.0 ± 0.2")]], [])
    assert to_latex(table).splitlines() == [
        "% Means.",
        r"\begin{tabular}{lr}",
        r"\hline",
        r"method & return \\",
        r"\hline",
        r"PPO & \textbf{$-$1.0 $\pm$ 0.2} \\",
        r"\hline",
        r"\end{tabular}",
    ]
