"""The questions as a CSV file, to be answered in a spreadsheet and read back."""

import hashlib
import re
import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from robust_rllib.audit.logs.csv_files import read_csv
from robust_rllib.errors import InputError
from robust_rllib.reporting.markup import to_csv
from robust_rllib.reporting.text import counted, plain
from robust_rllib.review.films import film
from robust_rllib.review.inbox import Inbox, Item, what_is_asked, where_it_happened
from robust_rllib.review.replay import Replayer
from robust_rllib.review.written import read_answers
from robust_rllib.rewards.checks.follow_ups import require_yes_or_no
from robust_rllib.rewards.checks.levels import is_follow_up
from robust_rllib.rewards.checks.questions import Question
from robust_rllib.store.checks import Change, unseen_answers
from robust_rllib.store.folder import Folder

QUESTION, ANSWER, REPLACES = "question", "answer", "replaces"
#: The trial, the round and the number; a digest of the episode; and how many changes the answer had had by then.
#: It begins with a letter and holds underscores, so no spreadsheet takes it for a number, a date or a formula.
_ID = re.compile(r"q([0-9a-f]{8})_(([0-9a-z]{1,40})-[0-9]{1,9})_([0-9a-f]{6})_([0-9]{1,9})")
_ANY_EPISODE = "000000"  # the digest of a follow-up, whose id alone says what it asks


def _digest(question: Question) -> str:
    """The same trial may have asked about other episodes in another store."""
    if question.pay:
        return _ANY_EPISODE
    episode = question.episode
    return hashlib.sha256(episode.observations.tobytes() + episode.times[question.rows].tobytes()).hexdigest()[:6]


@dataclass(frozen=True)
class _Row:
    """One that holds an answer."""

    name: str
    trial_id: str
    question_id: str
    value: float | None
    #: The stored answer that it is meant to replace.
    replaces: float | None
    #: What has been done about its question since the file was written.
    since: list[Change]

    @property
    def was_stored(self) -> bool:
        return any(change.value == self.value and not change.reopened for change in self.since)


def _cells(path: Path) -> dict[str, list[str]]:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the CSV file that --export wrote.")
    try:
        table = read_csv(path, ANSWER)
    except InputError as error:
        raise InputError(re.sub(r", or give --skip-lines \d+", "", str(error))) from None  # only `audit` has that
    cells: dict[str, list[str]] = {QUESTION: [], ANSWER: [], REPLACES: []}
    names = [name.lower() for name in table.columns]
    if QUESTION not in names or any(names.count(name) > 1 for name in cells):
        raise InputError(f"{path.name} needs one column named {QUESTION!r} and one named {ANSWER!r}. Mend its header.")
    for batch in table.batches():
        for name, column in cells.items():
            column += batch.column(names.index(name)).to_pylist() if name in names else [""] * len(batch)
    return cells


def _rows(inbox: Inbox, path: Path) -> list[_Row]:
    cells = _cells(path)
    ids = [cell.strip().lower() for cell in cells[QUESTION]]
    names = [f"{plain(each):.80} (row {number:,})" for number, each in enumerate(ids, 2)]
    answers, replaced = (
        read_answers(dict(zip(names, cells[column], strict=True)), path.name) for column in (ANSWER, REPLACES)
    )
    trials, rows = {trial_id[:8]: trial_id for trial_id in inbox.trials()}, []
    histories = {trial_id: inbox.checks(trial_id).history() for trial_id in inbox.trials() if _named(trial_id, ids)}
    for text, name in sorted(zip(ids, names, strict=True)):  # so that each round is read once
        if name not in answers:
            continue
        if not (parts := _ID.fullmatch(text)):
            raise InputError(
                f"{path.name} has an answer for {name.strip()}, which is not the id of a question. Leave the column "
                f"{QUESTION!r} as --export wrote it, and remove any row of totals."
            )
        trial, question_id, round_name, digest, changes = parts.groups()
        if trial not in trials or not _was_asked(inbox, trials[trial], round_name, question_id, digest):
            raise InputError(
                f"{path.name} answers {name}, which '{inbox.experiment.name}' has not asked in "
                f"{inbox.store.files.path()}. Give the experiment, the options and the --storage that --export had."
            )
        require_yes_or_no({question_id: answers[name]})
        since = histories[trials[trial]].get(question_id, [])[int(changes) :]
        rows.append(_Row(name, trials[trial], question_id, answers[name], replaced.get(name), since))
    first: dict[tuple[str, str], _Row] = {}
    for row in rows:
        if (other := first.setdefault((row.trial_id, row.question_id), row)).value != row.value:
            raise InputError(f"{path.name} has two answers to one question: {other.name} and {row.name}. Keep one.")
    return list(first.values())


def _was_asked(inbox: Inbox, trial_id: str, round_name: str, question_id: str, digest: str) -> bool:
    if is_follow_up(question_id):
        return inbox.checks(trial_id).knows(question_id)
    try:
        questions = inbox.round(trial_id, round_name).questions
    except KeyError:
        return False
    return any(each.id == question_id and _digest(each) == digest for each in questions)


def _named(trial_id: str, ids: list[str]) -> bool:
    return any(each.startswith(f"q{trial_id[:8]}") for each in ids)


def _new_rows(inbox: Inbox, rows: list[_Row]) -> list[_Row]:
    """Without those that stand, that stood and were changed since, or that skip what someone has answered."""
    standing = {trial_id: inbox.checks(trial_id).answers() for trial_id in {row.trial_id for row in rows}}

    def is_new(row: _Row) -> bool:
        answers = standing[row.trial_id]
        if row.question_id in answers and answers[row.question_id] == row.value:
            return False
        if (stands := answers.get(row.question_id)) is not None and stands == row.replaces:
            return True
        return not (row.was_stored or (row.value is None and stands is not None))

    return list(filter(is_new, rows))


def import_answers(inbox: Inbox, path: Path, reviewer: str) -> str:
    """Stores the answers in a file that `export_questions` wrote, once all are found sound. Says what it did."""
    if not (rows := _rows(inbox, path)):
        raise InputError(f"{path.name} has nothing in its column {ANSWER!r}. Fill that in, and save the file as CSV.")
    new, wanted, seen = _new_rows(inbox, rows), dict[str, dict](), dict[str, dict]()
    for row in new:
        wanted.setdefault(row.trial_id, {})[row.question_id] = row.value
        seen.setdefault(row.trial_id, {})[row.question_id] = row.replaces
    clashes = {
        (trial_id, question_id)
        for trial_id, own in wanted.items()
        for question_id in unseen_answers(inbox.checks(trial_id).answers(), own, seen[trial_id])
    }
    if clashing := [row for row in new if (row.trial_id, row.question_id) in clashes]:
        raise _refusal(inbox, path, clashing)
    for trial_id, own in wanted.items():
        inbox.checks(trial_id).answer_all(own, reviewer, seen[trial_id])
    skips = sum(row.value is None for row in new)
    stored = counted(len(new) - skips, "answer") + (f" and {counted(skips, 'skip')}" if skips else "")
    others = f" Passed over {counted(len(rows) - len(new), 'row')} that the store already had, or has a later word on."
    said = f"Stored {stored} from {path.name}.{others if len(rows) > len(new) else ''}"
    if raised := sum(len(inbox.checks(key).follow_ups().keys() - inbox.checks(key).answers().keys()) for key in wanted):
        command = f"robust-rllib review {inbox.arguments} --export {shlex.quote(str(path))}"
        said += f" A no takes back no pay until you answer {counted(raised, 'follow-up')}. To do so, run: {command}"
    return said


def _refusal(inbox: Inbox, path: Path, rows: list[_Row]) -> InputError:
    lines = []
    for row in rows:
        stands = inbox.checks(row.trial_id).history()[row.question_id][-1]
        who = plain(stands.reviewer) or "someone"
        lines.append(f"  {row.name} has {row.value:.15g}, and {who:.60} answered {stands.value:.15g}.")
    return InputError(
        f"nothing was stored, because {path.name} differs from {counted(len(rows), 'stored answer')}. To keep a stored "
        f"answer, empty that row's cell. To replace it, add a column named {REPLACES!r}, and write the stored answer "
        "there.\n" + "\n".join(lines)
    )


def _require_replaceable(inbox: Inbox, path: Path) -> None:
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    try:
        unsaved = _new_rows(inbox, _rows(inbox, path))
    except InputError as error:
        raise InputError(
            f"{path} is not replaced, since it may hold work. Name another file. Reading it gave: {error}"
        ) from None
    if unsaved:
        raise InputError(
            f"{path} holds {counted(len(unsaved), 'answer')} that the store does not have. Name another file, or store "
            f"them first: robust-rllib review {inbox.arguments} --answers {shlex.quote(str(path))}"
        )


def export_questions(inbox: Inbox, path: Path, progress: Callable[[int, int], None] = lambda *_: None) -> list[str]:
    """Writes the open questions to a CSV file, and their videos or plots to a folder beside it. Says what it did.

    `progress` is told how many pictures have been made, and how many there will be.
    """
    if path.suffix.lower() != ".csv":
        raise InputError(f"--export {path} is not named as a CSV file. End its name with .csv.")
    _require_replaceable(inbox, path)
    if not (left := [item for item in inbox.items() if item.is_open]):
        return ["No question is open, so nothing was written."]
    pictures, rows, notes = f"{path.stem}-pictures", {}, Counter[str]()

    def row_of(item: Item) -> dict[str, str]:
        question = inbox.question(item)
        name = f"q{item.trial.id[:8]}_{item.id}_{_digest(question)}"
        shown = film(question, item.environment, replayer)
        suffix, content = shown.as_file()
        with folder.writing(picture := f"{pictures}/{name}{suffix}") as file:
            file.write(content)
        notes[shown.note] += 1
        return {
            QUESTION: f"{name}_{len(item.history)}",
            "trial": item.trial_title,
            "when": where_it_happened(item, question),
            "picture": picture,
            "asks": what_is_asked(question),
            ANSWER: "",
        }

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent / pictures).mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"--export {path} cannot be written ({error}). Name a file in a writable folder.") from None
    folder = Folder(str(path.parent))
    with Replayer() as replayer:
        for item in sorted(left, key=lambda item: (item.trial.id, item.outline.name)):
            rows[item.key] = row_of(item)
            progress(len(rows), len(left))
    _require_replaceable(inbox, path)  # it may have been saved in the meantime
    with folder.writing(path.name) as file:
        file.write(to_csv([rows[item.key] for item in left]).encode("utf-8-sig"))  # so that Excel reads it as UTF-8
    return [
        f"Wrote {counted(len(left), 'question')} to {path}, and their pictures to {path.parent / pictures}.",
        *(f"  {counted(count, 'picture')}: {note}" for note, count in notes.items()),
        f"In the column {ANSWER!r}, write a number, yes for 1, no for 0, or skip. Save the file as CSV, and run:",
        f"robust-rllib review {inbox.arguments} --answers {shlex.quote(str(path))}",
    ]
