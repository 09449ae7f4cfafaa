import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs import COLUMNS, OPTIONS, clean_log, with_faults
from typer.testing import CliRunner

from robust_rllib import audit_log
from robust_rllib.audit.output.folder import Folder
from robust_rllib.audit.output.next_step import NextStep
from robust_rllib.cli import app
from robust_rllib.errors import InputError

ROOT = Path(__file__).parents[2]
CLEAN = clean_log(2000)
REMARKS = ["=1+1", "@SUM(A1)", "-x", 'a "b", c\nd', "007", "-1e-05", "<b>é</b>", ""]
NAME = "=<script>alert(1)</script> $x$"
LOG = with_faults(CLEAN)[0].assign(remark=REMARKS * 250).rename(columns={"reward": NAME})


def audit(log, output, *more):
    words = ["audit", log, *OPTIONS, "--reward", NAME, "--output", output, *more]
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    LOG.to_csv(folder / "log.csv", index=False)
    audit(folder / "log.csv", folder / "out")
    return folder


@pytest.fixture
def copy(audited, tmp_path):
    return shutil.copytree(audited, tmp_path / "copy")


def test_cleaned_keeps_every_cell_and_no_text_becomes_a_formula(audited):
    assert (audited / "log.csv").read_text("utf-8") == LOG.to_csv(index=False)
    assert {file.name for file in (audited / "out").glob("[!.]*")} == {
        "index.html",
        "summary.json",
        "to_check.csv",
        "cleaned.csv",
    }
    guarded = {text: f"'{text}" for text in (*REMARKS[:3], NAME)}
    cleaned = rows_of(audited / "out/cleaned.csv")
    assert [row[:-2] for row in cleaned] == [
        [guarded.get(cell, cell) for cell in row] for row in rows_of(audited / "log.csv")
    ]
    assert cleaned[0][-2:] == ["corrected_reward", "suspicion"]
    header, *listed = rows_of(audited / "out/to_check.csv")
    assert header == ["row", "why", "true_reward", *cleaned[0]] and len(listed) == 150
    assert all(row[3:] == cleaned[int(row[0]) + 1] for row in listed)


def test_a_european_file_gives_the_same_tables(audited, tmp_path):
    text = "Anlage 3\n\n" + LOG.to_csv(index=False, sep=";", decimal=",") + ";;;;;\n"
    (tmp_path / "log.csv").write_text(text, "utf-8-sig")
    audit(tmp_path / "log.csv", tmp_path / "out", "--skip-lines", 2)
    for name in ("cleaned.csv", "to_check.csv"):
        assert rows_of(tmp_path / "out" / name) == rows_of(audited / "out" / name)


def test_parquet_and_a_dataframe_give_the_same_numbers(copy):
    written = pd.read_csv(copy / "out/cleaned.csv")
    log = LOG.set_axis(pd.date_range("2020", periods=len(LOG), name="time"))
    log.to_parquet(copy / "log.parquet")
    audit(copy / "log.parquet", copy / "out")
    result = audit_log(log, **COLUMNS | {"reward": NAME})
    pd.testing.assert_frame_equal(pd.read_parquet(copy / "out/cleaned.parquet"), result.cleaned, check_freq=False)
    assert np.allclose(written.iloc[:, -2:], result.cleaned.iloc[:, -2:], 1e-12)
    assert not (copy / "out/cleaned.csv").exists()
    result.write(copy / "python")
    assert json.loads((copy / "python/summary.json").read_text()) == result.summary
    assert pd.read_csv(copy / "python/to_check.csv").row.tolist() == result.to_check.row.tolist()


def test_a_filled_in_list_is_read_as_a_spreadsheet_saves_it_and_never_replaced(copy):
    listed = pd.read_csv(path := copy / "out/to_check.csv")
    listed.assign(true_reward=CLEAN.reward[listed.row].to_numpy()).to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig"
    )
    saved = path.read_bytes()
    with pytest.raises(InputError, match="may hold your work"):
        audit(copy / "log.csv", copy / "out")
    printed = audit(copy / "log.csv", copy / "out", "--trusted", path)
    assert printed.startswith("The checks show that") and "By 100 random rows, the mean absolute error" in printed
    with pytest.raises(InputError, match="may hold your work"):
        Folder(copy / "out")
    assert path.read_bytes() == saved
    other = pd.read_csv(copy / "log.csv")
    other.assign(**{NAME: other[NAME] + 1}).to_csv(copy / "other.csv")
    with pytest.raises(InputError, match="Give the file that this log's audit wrote"):
        audit(copy / "other.csv", copy / "out", "--trusted", path)


@pytest.mark.parametrize(
    ("log", "output", "more", "message"),
    [
        ("absent.csv", "new", [], "there is no file"),
        ("out", "new", [], "no Minari dataset"),
        ("log.csv", "log.csv/new", [], "is a file, or lies in one"),
        ("out/cleaned.csv", "out", ["--reward", "push"], "would replace its own input"),
        ("log.csv", ".", [], "index.html may hold your work"),
        ("log.csv", "new", ["--trusted", "remak"], "neither a file nor a column of log.csv. Did you mean 'remark'"),
        ("log.csv", "new", ["--trusted-random"], "is for a --trusted column"),
    ],
)
def test_a_refusal_writes_nothing(copy, log, output, more, message):
    (copy / "index.html").write_text("mine")
    before = {file: file.is_file() and file.read_bytes() for file in copy.rglob("*")}
    with pytest.raises(InputError, match=message):
        audit(copy / log, copy / output, *more)
    assert before == {file: file.is_file() and file.read_bytes() for file in copy.rglob("*")}


@pytest.mark.parametrize("name", ["to_check.csv", "cleaned.csv", "cleaned.parquet", "index.html", "summary.json"])
@pytest.mark.parametrize("kind", ["edited", "link", "dangling link", "folder"])
def test_nothing_of_a_users_is_replaced(copy, name, kind):
    path = copy / "out" / name
    if kind == "edited":
        path.write_bytes(path.read_bytes().replace(b"\n", b",measured\n") if path.exists() else b"mine")
    else:
        path.touch()
        moved = path.rename(copy / "moved")
        path.mkdir() if kind == "folder" else path.symlink_to(moved if kind == "link" else copy / "absent")
    before = {file: file.is_file() and file.read_bytes() for file in copy.rglob("*")}
    with pytest.raises(InputError, match=f"{name} (may hold your work|is a link or a folder)"):
        audit(copy / "log.csv", copy / "out")
    assert before == {file: file.is_file() and file.read_bytes() for file in copy.rglob("*")}


def test_an_edit_during_the_audit_is_kept_and_so_are_other_files(copy):
    result, folder = audit_log(CLEAN[:600], **COLUMNS), Folder(copy / "out")
    (copy / "out/notes.txt").write_text("mine")
    result.write(copy / "out")
    assert len(rows_of(copy / "out/cleaned.csv")) == 601
    (copy / "out/to_check.csv").write_text("mine")
    with pytest.raises(InputError, match="may hold your work"):
        folder.write(result._result, result.summary, NextStep(""))
    assert (copy / "out/to_check.csv").read_text() == (copy / "out/notes.txt").read_text() == "mine"


def test_parquet_keeps_its_metadata_and_types_even_views(tmp_path):
    table = pa.Table.from_pandas(LOG[:600].assign(obs_mode=["eco", "full"] * 300))
    table = table.append_column("obs_pair", pa.array([[0, at % 3] for at in range(600)], pa.list_view(pa.int8())))
    fields = [each.with_type(pa.string_view()) if "string" in str(each.type) else each for each in table.schema]
    fields[1] = pa.field("obs_x", pa.float64(), nullable=False, metadata={"unit": "m"})
    pq.write_table(table.cast(pa.schema(fields, {"plant": "3"})), tmp_path / "log.parquet")
    audit(tmp_path / "log.parquet", tmp_path / "out")
    log, cleaned = map(pq.read_table, (tmp_path / "log.parquet", tmp_path / "out/cleaned.parquet"))
    assert cleaned.select(log.column_names).equals(log, check_metadata=True) and cleaned.schema.metadata[b"plant"]
    assert {row[8] for row in rows_of(tmp_path / "out/to_check.csv")} >= {"007", "<b>é</b>"}
    listed = audit_log(log.to_pandas(types_mapper=pd.ArrowDtype), **COLUMNS | {"reward": NAME}).to_check
    assert listed.remark.tolist() == LOG.remark[listed.row].tolist()


def test_numpy_arrays_give_the_numbers_of_a_dataframe(tmp_path):
    log = LOG[:600]
    arrays = {name: log[name].to_numpy() for name in ("episode", "push", NAME)}
    np.savez_compressed(tmp_path / "log.npz", **arrays, obs_all=log[["obs_x", "obs_y"]].to_numpy(">f8"), gamma=0.9)
    assert "leaves out 'gamma'" in audit(tmp_path / "log.npz", tmp_path / "out")
    cleaned = pd.read_parquet(tmp_path / "out/cleaned.parquet")
    assert np.array_equal(np.stack(cleaned.obs_all), log[["obs_x", "obs_y"]])
    assert cleaned.iloc[:, -2:].equals(audit_log(log, **COLUMNS | {"reward": NAME}).cleaned.iloc[:, -2:])


@pytest.mark.slow
def test_the_manuals_lines_need_neither_ray_nor_mlflow_nor_torch(tmp_path):
    """Importing torch would take longer than a small log's whole fit."""
    (line,) = re.findall(r"^robust-rllib (audit .*)$", (ROOT / "docs/audit.md").read_text("utf-8"), re.MULTILINE)
    subprocess.run([sys.executable, ROOT / "examples/faulty_log.py"], cwd=tmp_path, check=True)
    for name in ("ray", "mlflow", "torch"):  # the working folder comes first on the path
        (tmp_path / f"{name}.py").write_text("raise SystemExit(f'{__name__} was imported')")
    script = "from robust_rllib.cli import main; main()"
    ran = subprocess.run(
        [sys.executable, "-c", script, *shlex.split(line)], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert re.search("found missing.*stuck runs.*dropouts.*sign flips.*spikes", ran.stdout)
