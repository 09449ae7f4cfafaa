"""Tables fit the text of an article, and keep every entry."""

import re
import subprocess

import numpy as np
import pytest
from programs import program

from robust_rllib.reporting.markup import Strong, Table, to_latex
from robust_rllib.reporting.writer import build_report

ARTICLE_TEXT = 345.1  # points, with the 0.1 that TeX allows for rounding
WORD_HEIGHT = 0.8847  # as pdftotext measures it, for each point of the type's size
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
    """The width of each, the size of its type and its text. It fails if anything sticks out of its box."""
    body = (rf"\setbox0\hbox{{{to_latex(each)}\unskip}}\typeout{{WIDTH \the\wd0}}\box0\newpage" for each in tables)
    start = r"\documentclass{article}\usepackage{graphicx}\pagestyle{empty}"
    start += r"\paperheight=300cm\textheight=290cm\begin{document}"  # no table is too tall
    (folder / "paper.tex").write_text("\n".join([start, *body, r"\end{document}"]))
    words = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace", check=True).stdout
    assert "Overfull" not in log
    widths = [float(width) for width in re.findall(r"WIDTH ([\d.]+)pt", log)]
    boxes = subprocess.check_output([program("pdftotext"), "-bbox", folder / "paper.pdf", "-"], text=True)
    pages = [re.findall(r'yMin="(.*?)".*yMax="(.*?)">(.*)</word>', page) for page in boxes.split("<page")[1:]]
    sizes = [np.median([float(bottom) - float(top) for top, bottom, _ in page]) / WORD_HEIGHT for page in pages]
    assert len(widths) == len(pages) == len(tables)
    return widths, sizes, [" ".join(word for *_, word in page) for page in pages]


def test_the_papers_cells_tables_fit_legibly(fill, tmp_path):
    plan = fill(tmp_path, "reacher-cell", lambda trial: -int(trial.id[:2], 16) / 7, curves=False)
    tables = build_report(plan).tables
    assert "published" in [table.name for table in tables]
    widths, sizes, _ = typeset(tables, tmp_path)
    assert max(widths) <= ARTICLE_TEXT and min(sizes) >= 7


def test_any_table_fits_legibly_and_keeps_its_numbers(tmp_path):
    rng = np.random.default_rng(0)
    tables = [random_table(rng) for _ in range(40)]
    widths, sizes, pages = typeset(tables, tmp_path)
    assert max(widths) <= ARTICLE_TEXT and min(sizes) >= 6.5
    for table, page in zip(tables, pages, strict=True):
        means = [entry.split()[0].lstrip("-") for row in table.rows for entry in row[table.labels :]]
        assert [mean for mean in means if mean not in page] == []


def test_a_number_is_never_broken_however_little_room_there_is(tmp_path):
    header, row = ["a long heading"] * 13, [*["HalfCheetah-v5 [*"] * 12, "123456789012345 ± 1"]
    widths, _, (page,) = typeset([Table("t", "T", "", header, 12, [row], [])], tmp_path)
    assert widths[0] <= ARTICLE_TEXT and "123456789012345" in page


def test_a_narrow_table_is_one_tabular_at_the_texts_own_size(tmp_path):
    table = Table("t", "T", "Means.", ["method", "return"], 1, [["PPO", Strong("-1.0 ± 0.2")]], [])
    assert typeset([table], tmp_path)[1] == [pytest.approx(10, abs=0.05)]
    caption, _, *lines = to_latex(table).splitlines()
    assert caption == "% Means."
    assert lines == [
        r"\begin{tabular}{lr}",
        r"\hline",
        r"method & return \\",
        r"\hline",
        r"PPO & \textbf{$-$1.0 $\pm$ 0.2} \\",
        r"\hline",
        r"\end{tabular}}",
    ]
