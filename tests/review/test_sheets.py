import csv
import io

import pytest
from command import in_this_process
from PIL import Image
from questions import LEVEL, READING

from robust_rllib.errors import InputError
from robust_rllib.review.sheets import export_questions, import_answers


@pytest.fixture
def study(study_of, monkeypatch):
    monkeypatch.setattr("robust_rllib.review.films.plot", lambda *_: b"quicker than a plot")
    study = study_of(axes={"task": {"=1+1 é": {}}})
    study.ask("1", count=4)
    return study


@pytest.fixture
def sheet(study, tmp_path):
    export_questions(study.inbox(), path := tmp_path / "questions.csv")
    return path


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


def fill(path, answers, edit=lambda rows: rows, delimiter=","):
    rows = edit([row | {"answer": answer} for row, answer in zip(rows_of(path), answers, strict=True)])
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_the_commands_write_a_sheet_with_pictures_and_read_it_back(study_of, tmp_path, capsys):
    study, path = study_of(axes={"task": {"=1+1 é": {}}}), tmp_path / "new folder" / "questions.csv"
    study.ask("1")
    study.checks().answer("1-2", 1, "day")
    status, output = in_this_process(capsys, "review", *study.arguments, "--export", path)
    assert status == 0 and "Wrote 2 questions" in output and f"--answers '{path}'" in output
    rows = rows_of(path)
    assert [row["answer"] for row in rows] == ["", ""] and rows[0]["trial"].startswith("'=1+1 é seed=0")
    assert rows[0]["asks"] == "Did this episode succeed? Or what is its true return?"
    assert [Image.open(path.parent / row["picture"]).format for row in rows] == ["PNG", "PNG"]
    assert not any(secret in path.read_text("utf-8") for secret in (str(READING), "random"))
    fill(path, ["0", "skip"])
    status, output = in_this_process(capsys, "review", *study.arguments, "--answers", path, "--reviewer", "night")
    assert status == 0 and "Stored 1 answer and 1 skip" in output and f"robust-rllib run {study.path}" in output
    assert study.checks().answers() == {"1-1": 0, "1-2": 1, "1-3": None}
    assert study.checks().history()["1-1"][0].reviewer == "night"


@pytest.mark.parametrize(
    ("answers", "delimiter", "stored"),
    [
        (["TRUE", "False", " Yes", "no "], ",", [1, 0, 1, 0]),
        (["0,5", "-1,25", "1", "SKIP"], ";", [0.5, -1.25, 1, None]),
        (["1E-02", "1.00", "y", "N"], "\t", [0.01, 1, 1, 0]),
    ],
)
def test_answers_are_read_as_a_spreadsheet_saves_them(study, sheet, answers, delimiter, stored):
    def edit(rows):
        return [{"my notes": 'a "b";\nc', "answer": row["answer"], "question": row["question"]} for row in rows[::-1]]

    import_answers(study.inbox(), fill(sheet, answers, edit, delimiter), "day")
    assert study.checks().answers() == dict(zip(["1-1", "1-2", "1-3", "1-4"], stored, strict=True))


def test_a_no_raises_one_follow_up_which_takes_only_yes_or_no(study, tmp_path):
    study.checks().answer_all(dict.fromkeys(["1-1", "1-2", "1-3", "1-4"], 1), "day")
    study.ask("2", levels=(LEVEL,))
    export_questions(study.inbox(), path := tmp_path / "questions.csv")
    said = import_answers(study.inbox(), fill(path, ["yes", "no", "no"]), "day")
    assert "until you answer 1 follow-up" in said and said.endswith(f"--export {path}")
    export_questions(study.inbox(), path)
    assert [f"earn {READING} for" in row["asks"] for row in rows_of(path)] == [True]
    with pytest.raises(InputError, match="Give 1 for yes or 0 for no"):
        import_answers(study.inbox(), fill(path, ["0.3"]), "day")
    assert import_answers(study.inbox(), fill(path, ["yes"]), "day") == "Stored 1 answer from questions.csv."
    assert study.checks().answers()[LEVEL.id] == 1 and not study.checks().open_rounds()


def test_a_follow_up_is_withdrawn_with_its_no_and_not_by_a_typed_return(study):
    study.ask("2", levels=(LEVEL,))
    checks = study.checks()
    for answers, is_asked in (({"2-1": 0}, True), ({"2-1": 1}, False), ({"2-2": 0}, True), ({"1-1": 0.3}, True)):
        checks.answer_all(answers, "day")
        assert (LEVEL.id in {each.id for each in study.inbox().items()}) == is_asked


def test_blank_and_deleted_rows_stay_open(study, sheet):
    import_answers(study.inbox(), fill(sheet, ["1", "", "0", "1"], lambda rows: rows[1:]), "day")
    assert study.checks().answers() == {"1-3": 0, "1-4": 1}


@pytest.mark.parametrize(
    ("last", "edit", "message"),
    [
        ("maybe", {}, r"'maybe' for q\w+_1-4_\w+ \(row 5\), which is no answer"),
        ("inf", {}, "no answer"),
        ("1,000", {}, "either decimals or thousands"),
        ("3", {"question": ""}, r"\(row 5\), which is not the id of a question"),
        ("1", {"question": "q00000000_1-1_000000_0"}, "has not asked in"),
    ],
)
def test_one_bad_row_stores_nothing(study, sheet, last, edit, message):
    fill(sheet, ["1", "0", "1", last], lambda rows: [*rows[:3], rows[3] | edit])
    with pytest.raises(InputError, match=message):
        import_answers(study.inbox(), sheet, "day")
    assert study.checks().answers() == {}


def test_an_empty_column_and_two_answers_to_one_question_are_refused(study, sheet):
    with pytest.raises(InputError, match="nothing in its column 'answer'"):
        import_answers(study.inbox(), sheet, "day")
    with pytest.raises(InputError, match="two answers to one question"):
        import_answers(study.inbox(), fill(sheet, "1111", lambda rows: [*rows, rows[0] | {"answer": "0"}]), "day")


def test_a_sheet_about_other_episodes_of_the_same_trial_is_refused(study, sheet):
    study.store.files.delete_folder("checks")
    study.ask("1", count=4, seed=1)
    with pytest.raises(InputError, match="has not asked in"):
        import_answers(study.inbox(), fill(sheet, "1111"), "day")


def test_a_stale_sheet_replaces_an_answer_only_if_it_names_it(study, sheet):
    study.checks().answer_all({"1-1": 0, "1-2": 1, "1-3": 1}, "day")
    with pytest.raises(InputError, match=r"(?s)differs from 1 stored answer.*\(row 2\) has 1, and day answered 0"):
        import_answers(study.inbox(), fill(sheet, ["1", "1", "skip", "0"]), "night")
    assert study.checks().answers() == {"1-1": 0, "1-2": 1, "1-3": 1}
    fill(sheet, ["1", "1", "skip", "0"], lambda rows: [rows[0] | {"replaces": "0"}, *rows[1:]])
    assert "Stored 2 answers" in import_answers(study.inbox(), sheet, "night")
    assert study.checks().answers() == {"1-1": 1, "1-2": 1, "1-3": 1, "1-4": 0}


def test_reading_a_sheet_again_brings_back_no_mistake_that_was_mended(study, sheet):
    import_answers(study.inbox(), fill(sheet, ["1", "1", "1", ""]), "day")
    study.checks().answer("1-1", 0, "night")
    study.checks().reopen("1-2", "night")
    assert "Passed over 3 rows" in import_answers(study.inbox(), fill(sheet, "1111"), "day")
    assert study.checks().answers() == {"1-1": 0, "1-3": 1, "1-4": 1}
    export_questions(study.inbox(), sheet)
    import_answers(study.inbox(), fill(sheet, "1"), "day")
    assert study.checks().answers()["1-2"] == 1


def test_an_export_replaces_no_work(study, sheet, tmp_path):
    saved = fill(sheet, ["1", "", "", ""]).read_bytes()
    with pytest.raises(InputError, match="holds 1 answer that the store does not have"):
        export_questions(study.inbox(), sheet)
    assert sheet.read_bytes() == saved
    import_answers(study.inbox(), sheet, "day")
    export_questions(study.inbox(), sheet)
    assert len(rows_of(sheet)) == 3
    (other := tmp_path / "log.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="is not replaced"):
        export_questions(study.inbox(), other)
    assert other.read_text() == "a,b\n1,2\n"
