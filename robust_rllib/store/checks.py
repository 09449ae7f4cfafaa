"""The questions that a trial puts to a person, and the answers, under `checks/TRIAL_ID/`.

Each file there is created only if it is absent, and is never changed or deleted. `rounds/NAME/` holds the episodes of a
round. `log/` is a numbered series of small entries: a round was asked, this final round counts, someone answered. A
writer reads the log to its end and then claims the next number, so it never acts on an answer that has been replaced.
"""

import dataclasses
import functools
import io
import math
import threading
import time
import zipfile
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from robust_rllib.errors import InputError
from robust_rllib.rewards.checks.draws import Draw
from robust_rllib.rewards.checks.follow_ups import raised, require_yes_or_no
from robust_rllib.rewards.checks.levels import Level
from robust_rllib.rewards.checks.questions import DRAWN, LARGEST_ANSWER, Answers, Episode, Question, Round
from robust_rllib.store.files import FORMAT_VERSION, DamagedFile, Files, from_json, to_json
from robust_rllib.store.records import ID
from robust_rllib.store.trials import decoding, stored_archive

FOLDER = "checks"
_REMEDY = f'Restore it from a copy. To do without what it held, write {{"format": {FORMAT_VERSION}}} in its place.'
_Time = Annotated[float, Field(ge=0, le=1e11)]
_Name = Annotated[str, Field(pattern=r"^[0-9A-Za-z]{1,40}$")]
_QuestionId = Annotated[str, Field(pattern=r"^[0-9A-Za-z]{1,40}-[0-9]{1,9}$")]
_Scalars = dict[str, bool | int | float | str | None]


class Outline(BaseModel, frozen=True):
    """A round without its episodes, which may be large."""

    name: _Name
    env_steps: int
    is_final: bool
    #: As `Round.paid`, so that the follow-ups are known without the episodes.
    paid: tuple[tuple[_QuestionId, tuple[_QuestionId, ...]], ...]

    @functools.cached_property
    def question_ids(self) -> tuple[str, ...]:
        return tuple(key for key, _ in self.paid)

    @classmethod
    def of(cls, asked: Round) -> "Outline":
        return cls(name=asked.name, env_steps=asked.env_steps, is_final=asked.is_final, paid=asked.paid)


@dataclasses.dataclass(frozen=True)
class Change:
    """What someone did about a question. `value` is None if it was skipped or reopened."""

    value: float | None
    reopened: bool
    reviewer: str
    #: In seconds since 1970.
    at: float


class AnswerConflict(InputError):
    """A change would replace an answer that its maker has not seen."""


class _Entry(BaseModel, extra="forbid"):
    at: _Time = 0
    asked: Outline | None = None
    final: _Name | None = None
    reviewer: str = ""
    answers: dict[_QuestionId, FiniteFloat | None] = {}
    reopened: list[_QuestionId] = []


class _StoredQuestion(BaseModel):
    id: _QuestionId
    step: int | None
    why: str
    episode: _Scalars


class _StoredRound(BaseModel):
    """All of a round but its arrays."""

    name: _Name
    env_steps: int
    is_final: bool
    questions: list[_StoredQuestion]
    draw: _Scalars | None
    levels: tuple[Level, ...]


def _round_file(asked: Round) -> bytes:
    def scalars(folder: str, holder: Episode | Draw) -> dict[str, Any]:
        """Stores the fields that are arrays, and returns the others."""
        others = {}
        for field in dataclasses.fields(holder):
            if isinstance(value := getattr(holder, field.name), np.ndarray):
                with archive.open(f"{folder}/{field.name}.npy", "w", force_zip64=True) as file:
                    np.save(file, value, allow_pickle=False)
            else:
                others[field.name] = value.item() if isinstance(value, np.generic) else value
        return others

    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        questions = [
            _StoredQuestion(id=each.id, step=each.step, why=each.why, episode=scalars(each.id, each.episode))
            for each in asked.questions
        ]
        draw = None if asked.draw is None else scalars("draw", asked.draw)
        stored = _StoredRound(
            name=asked.name,
            env_steps=asked.env_steps,
            is_final=asked.is_final,
            questions=questions,
            draw=draw,
            levels=asked.levels,
        )
        archive.writestr("round.json", to_json(stored.model_dump()))
    return buffer.getvalue()


def _parsed_round(content: bytes, name: str, where: str) -> Round:
    with decoding(where), stored_archive(content) as archive:
        stored = from_json(_StoredRound, archive.read("round.json"), where)
        arrays: dict[str, dict[str, np.ndarray]] = {}
        for path in set(archive.namelist()) - {"round.json"}:
            folder, _, field = path.removesuffix(".npy").partition("/")
            arrays.setdefault(folder, {})[field] = np.load(io.BytesIO(archive.read(path)), allow_pickle=False)
        if any(array.dtype.kind not in "biuf" for own in arrays.values() for array in own.values()):
            raise ValueError("an array does not hold numbers")

        def built(kind: Callable[..., Any], folder: str, scalars: _Scalars) -> Any:
            return kind(**scalars, **arrays[folder])

        questions = [
            Question(each.id, built(Episode, each.id, each.episode), each.step, each.why) for each in stored.questions
        ]
        draw = None if stored.draw is None else built(Draw, "draw", stored.draw)
        if stored.name != name:
            raise ValueError("it holds another round")
        if not all(map(_is_whole, questions)) or (draw and len(draw.picked) != sum(q.why == DRAWN for q in questions)):
            raise ValueError("its arrays do not fit each other")
    return Round(name, stored.env_steps, tuple(questions), draw, stored.is_final, stored.levels)


def _is_whole(question: Question) -> bool:
    episode = question.episode
    return (
        (episode.observations.ndim, episode.actions.ndim, episode.readings.ndim, episode.times.ndim) == (2, 2, 1, 1)
        and len(episode.observations) - 1 == len(episode.actions) == len(episode.times) == len(episode)
        and 0 <= (question.step or 0) < len(episode)
    )


class CheckStore:
    """One trial's questions and answers. It is the `Reviewer` of a trial that a person answers for.

    Any number of threads and processes may use the same trial's at once. While nothing has changed, a query costs one
    request to the store. Only `ask`, `round` and `rounds` read episodes.

    Args:
        files: The main store's, also for a trial that `--redo` trains again.
        trial_id: The trial's whole id.

    Example:
        >>> import tempfile
        >>> episode = Episode(np.zeros((3, 1)), np.zeros((2, 1)), np.array([0.0, 1.0]), np.arange(2))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     checks = CheckStore(Files(folder), "0123456789abcdef")
        ...     _ = checks.ask(Round("1", 2, (Question("1-1", episode, None, "new"),), None))
        ...     checks.answer("1-1", 0, "day shift")
        ...     checks.answers()
        {'1-1': 0.0}
    """

    def __init__(self, files: Files, trial_id: str) -> None:
        self.files, self.trial_id, self._folder = files, trial_id, f"{FOLDER}/{trial_id}"
        self._lock = threading.RLock()
        self._entries: int | None = None  # that have been read
        self._outlines: dict[str, Outline] = {}
        self._final: str | None = None
        self._answers: dict[str, float | None] = {}
        self._history: dict[str, list[Change]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return CheckStore, (self.files, self.trial_id)

    def _entry_folder(self, number: int) -> str:
        return f"{self._folder}/log/{number:06}"

    def _entry(self, folder: str) -> _Entry | None:
        if (content := self.files.proposal(folder)) is None:
            return None
        try:
            return from_json(_Entry, content, self.files.path(f"{folder}/first"))
        except DamagedFile as error:
            raise DamagedFile(f"{error} {_REMEDY}") from None

    def _take(self, entry: _Entry) -> None:
        self._entries = (self._entries or 0) + 1
        self._final = entry.final or self._final
        if entry.asked:
            self._outlines.setdefault(entry.asked.name, entry.asked)
        for question_id, value in entry.answers.items():
            self._answers[question_id] = value
            self._history.setdefault(question_id, []).append(Change(value, False, entry.reviewer, entry.at))
        for question_id in entry.reopened:
            self._answers.pop(question_id, None)
            self._history.setdefault(question_id, []).append(Change(None, True, entry.reviewer, entry.at))

    def _catch_up(self) -> int:
        """Reads the entries that are new, and returns the next one's number."""
        if self._entries is None:
            numbers = [int(name) for name in self.files.folders(f"{self._folder}/log", r"[0-9]{6}")]
            # A listing can miss an entry that is made meanwhile, so it only tells how many to ask for.
            wanted = [self._entry_folder(each) for each in range(1, min(max(numbers, default=0), 2 * len(numbers)) + 1)]
            found, damaged = self.files.each(self._entry, wanted)
            for folder in wanted:
                if not found.get(folder):
                    missing = f"{self.files.path(f'{folder}/first')} is missing. {_REMEDY}"
                    raise DamagedFile(damaged.get(folder, missing))
            self._entries = 0
            for entry in filter(None, found.values()):
                self._take(entry)
        while latest := self._entry(self._entry_folder(self._entries + 1)):
            self._take(latest)
        return self._entries + 1

    def _append(self, decide: Callable[[], dict[str, Any] | None]) -> None:
        """`decide` gives the entry, if one is needed. It is asked again whenever another writer came first."""
        with self._lock:
            while True:
                folder = self._entry_folder(self._catch_up())
                if not (fields := decide()):
                    return
                entry = _Entry(at=time.time(), **fields)
                self.files.propose(folder, to_json(entry.model_dump(exclude_defaults=True)))
                if (standing := self._entry(folder)) is None:
                    raise DamagedFile(f"{self.files.path(f'{folder}/first')} is missing. {_REMEDY}")
                self._take(standing)
                if standing == entry:
                    return

    def ask(self, asked: Round) -> Round:
        """Stores the round, unless there is one of that name. Returns the one that stands."""
        folder = f"{self._folder}/rounds/{Outline.of(asked).name}"
        if not (standing := self._stored(asked.name)):
            self.files.propose(folder, _round_file(asked))
            standing = self._required(asked.name)
        self._append(lambda: None if asked.name in self._outlines else {"asked": Outline.of(standing)})
        return standing

    def set_final(self, name: str) -> None:
        """Says which final round is about the trial's present policy. Nobody is asked the questions of any other."""
        self._append(lambda: None if self._final == name else {"final": name})

    def final(self) -> str | None:
        """The name that `set_final` was given last."""
        with self._lock:
            self._catch_up()
            return self._final

    def _stored(self, name: str) -> Round | None:
        content = self.files.proposal(folder := f"{self._folder}/rounds/{name}")
        try:
            return None if content is None else _parsed_round(content, name, self.files.path(f"{folder}/first"))
        except DamagedFile as error:
            raise DamagedFile(f"{error} {self._remedy_for_round}") from None

    def _required(self, name: str) -> Round:
        if found := self._stored(name):
            return found
        path = self.files.path(f"{self._folder}/rounds/{name}/first")
        raise DamagedFile(f"{path} is missing. {self._remedy_for_round}")

    @property
    def _remedy_for_round(self) -> str:
        folder = self.files.path(self._folder)
        return f"Restore it from a copy. Or move {folder} away with its answers, and train that trial again."

    def round(self, name: str) -> Round | None:
        """The round of that name with its episodes, or None if none was asked."""
        with self._lock:
            self._catch_up()
            asked = name in self._outlines
        return self._required(name) if asked else None

    def outlines(self) -> list[Outline]:
        """Of the rounds that count: those of training in their order, and then the present final round."""
        with self._lock:
            self._catch_up()
            return self._counting()

    def _counting(self) -> list[Outline]:
        counting = [each for each in self._outlines.values() if not each.is_final or each.name == self._final]
        return sorted(counting, key=lambda each: each.is_final)

    def rounds(self) -> list[Round]:
        """The rounds of `outlines`, with their episodes."""
        return [self._required(each.name) for each in self.outlines()]

    def answers(self) -> Answers:
        """All that stand now, by question. None marks a skip."""
        with self._lock:
            self._catch_up()
            return dict(self._answers)

    def history(self) -> dict[str, list[Change]]:
        """Everything that was ever done about each question, the latest last."""
        with self._lock:
            self._catch_up()
            return {question_id: list(changes) for question_id, changes in self._history.items()}

    def follow_ups(self) -> dict[str, str]:
        """The id of each follow-up that the answers have raised, with that of the question whose no raised it."""
        with self._lock:
            self._catch_up()
            return raised(self._counting(), self._answers)

    def open_rounds(self) -> dict[Outline, list[str]]:
        """The ids of the questions that have been neither answered nor skipped, for each round that has some.

        A follow-up belongs to the round that raised it.
        """
        with self._lock:
            follow_ups, found = self.follow_ups(), {}
            for each in self._counting():
                keys = [*each.question_ids, *(key for key in follow_ups if follow_ups[key] in each.question_ids)]
                found[each] = [key for key in keys if key not in self._answers]
        return {outline: ids for outline, ids in found.items() if ids}

    def answer(self, question_id: str, value: float | None, reviewer: str, seen: Answers | None = None) -> None:
        """Stores or changes one answer. A `value` of None skips the question. See `answer_all`."""
        self.answer_all({question_id: value}, reviewer, seen)

    def answer_all(self, answers: Answers, reviewer: str, seen: Answers | None = None) -> None:
        """Stores all of these or none. They are on the disk when it returns.

        Args:
            answers: By question. None skips one.
            reviewer: Who gave them.
            seen: The answers that the reviewer knew of. Without it, whatever stands is replaced.

        Raises:
            AnswerConflict: If one would replace a different answer that is not in `seen`.
        """
        if not all(value is None or abs(value) < LARGEST_ANSWER for value in answers.values()):
            raise InputError("an answer must be a finite number, of at most 30 digits. Give one, or skip the question.")
        require_yes_or_no(answers)

        def decide() -> dict[str, Any] | None:
            self._require_allowed(answers, seen)
            new = {key: value for key, value in answers.items() if self._answers.get(key, math.nan) != value}
            return {"answers": new, "reviewer": reviewer} if new else None

        self._append(decide)

    def reopen(self, question_id: str, reviewer: str = "", seen: Answers | None = None) -> None:
        """Takes back an answer or a skip, which stays in the `history`. The arguments are those of `answer_all`."""

        def decide() -> dict[str, Any] | None:
            self._require_allowed({question_id: None}, seen)
            return {"reopened": [question_id], "reviewer": reviewer} if question_id in self._answers else None

        self._append(decide)

    def _known(self) -> set[str]:
        return {key for each in self._outlines.values() for own, levels in each.paid for key in (own, *levels)}

    def knows(self, question_id: str) -> bool:
        """Whether it is the id of a question, or of a follow-up that one of them can raise."""
        with self._lock:
            self._catch_up()
            return question_id in self._known()

    def _require_allowed(self, wanted: Answers, seen: Answers | None) -> None:
        if unknown := wanted.keys() - self._known():
            raise InputError(f"trial {self.trial_id} has no question {min(unknown)!r:.60}. Check the id.")
        for question_id in [] if seen is None else unseen_answers(self._answers, wanted, seen):
            latest = self._history[question_id][-1]
            raise AnswerConflict(f"{latest.reviewer or 'Someone'} has meanwhile answered {latest.value:g}.")


def unseen_answers(standing: Answers, wanted: Answers, seen: Answers) -> list[str]:
    """The questions whose `standing` answer would be lost to a `wanted` one, from someone who has not `seen` it.

    Example:
        >>> unseen_answers({"1-1": 1, "1-2": 1, "1-3": None}, {"1-1": 0, "1-2": 0, "1-3": 0}, seen={"1-2": 1})
        ['1-1']
    """
    return [key for key, value in wanted.items() if standing.get(key) not in (None, value, seen.get(key))]


def questions_awaiting(files: Files, trial_id: str) -> int:
    """How many of a trial's questions have been neither answered nor skipped. It reads no episode."""
    return sum(map(len, CheckStore(files, trial_id).open_rounds().values()))


def trials_with_questions(files: Files) -> set[str]:
    """The ids of the trials that have ever asked a person. It costs one request."""
    return set(files.folders(FOLDER, ID))
