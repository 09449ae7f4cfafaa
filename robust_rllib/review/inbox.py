"""The questions of all an experiment's trials, in the order in which they are worth answering."""

import functools
import shlex
import threading
from dataclasses import dataclass
from enum import IntEnum

from robust_rllib.errors import InputError
from robust_rllib.reporting.text import counted, plain
from robust_rllib.rewards.checks.follow_ups import follow_up
from robust_rllib.rewards.checks.questions import Question, Round
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.secrets import scrubbed
from robust_rllib.spec.trial import EnvironmentSettings, Trial
from robust_rllib.store.checks import FOLDER, Change, CheckStore, Outline, trials_with_questions
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.plan import candidates_of, representatives
from robust_rllib.store.store import Store

_ROUNDS_HELD = 8  # in memory, with their episodes


class Need(IntEnum):
    """What an answer is needed for, the most pressing first."""

    WAITING, TRAINING, ESTIMATE, LATE = range(4)


NEEDS = {
    Need.WAITING: "The trial is waiting for this answer.",
    Need.TRAINING: "Training goes on, and takes this answer when it comes.",
    Need.ESTIMATE: "This answer helps to estimate the final policy's true return.",
    Need.LATE: "This trial has finished training. To have it learn from a new answer, run it with --redo outdated.",
}


@dataclass(frozen=True)
class Item:
    """A question, with what is known of it without reading its episode."""

    trial: Trial
    outline: Outline
    #: Its place in its round, from 0.
    position: int
    need: Need
    history: list[Change]
    #: Its id, if it is a follow-up. `position` is then that of the question which raised it.
    follow_up: str | None = None

    @property
    def id(self) -> str:
        return self.follow_up or self.outline.question_ids[self.position]

    @property
    def key(self) -> str:
        """Names it among all the trials' questions."""
        return f"{self.trial.id}_{self.id}"

    @property
    def is_open(self) -> bool:
        return not self.history or self.history[-1].reopened

    @property
    def answer(self) -> float | None:
        """None if it is open or was skipped."""
        return self.history[-1].value if self.history else None

    @property
    def environment(self) -> EnvironmentSettings:
        """The one in which its episode was played."""
        setting = self.trial.setting
        return setting.evaluation_environment if self.outline.is_final else setting.environment()

    @property
    def trial_title(self) -> str:
        return plain(scrubbed(self.trial.title))

    def _rank(self) -> tuple[int | str, ...]:
        """One waiting trial is freed before the next. Other trials take turns, each with its latest round first."""
        trial = self.trial.seed, self.trial.id
        if self.need is Need.WAITING:
            return self.need, *trial, self.outline.env_steps, self.position
        return self.need, self.position, -self.outline.env_steps, *trial


def what_is_asked(question: Question) -> str:
    """Steps are counted from 1."""
    if question.pay:
        return f"Can a failure still rightly earn {question.pay}? Yes leaves that pay, and no takes it back."
    if question.step is None:
        return "Did this episode succeed? Or what is its true return?"
    return f"What is the true reward of step {question.episode.offset + question.step + 1:,}?"


def where_it_happened(item: Item, question: Question) -> str:
    """Enough for someone to find their own recording of it."""
    episode = question.episode
    first, last = episode.times[question.rows][[0, -1]] + 1
    if item.outline.is_final:
        when = f"Played by the final policy, after {counted(item.outline.env_steps, 'step')} of training"
    else:
        when = f"Step {first:,} of training" if first == last else f"Steps {first:,} to {last:,} of training"
        when += ", taking turns with other episodes" * bool(last - first >= len(episode.times[question.rows]))
    return f"{when}." if episode.seed is None else f"{when}, in an episode that was reset with seed {episode.seed}."


class Inbox:
    """Follows the store, so it also finds the questions that are asked after it is made. Threads may share it.

    Every environment that it names is the experiment file's own, and never one that the store names.

    Raises:
        InputError: If no trial of the experiment would ever ask a person.
    """

    def __init__(self, experiment: Experiment, store: Store, storage: str) -> None:
        self.experiment, self.store = experiment, store
        #: What follows a command's name to choose the same trials.
        self.arguments = f"{experiment.arguments} --storage {shlex.quote(storage)}"
        #: A message for each trial that the last `items` left out because its files are damaged.
        self.problems: list[str] = []
        settings = [cell.setting for cell in representatives(experiment)]
        asks = [each.asks_a_person for each in settings if each.has_budget]
        self.some_answer_themselves = not all(asks)
        if not asks:
            raise InputError(
                f"'{experiment.name}' asks no questions, so there is nothing to review. Give its trials a budget of "
                "checks, such as `trusted: {budget: 100, per: episode}`, and run it."
            )
        if not any(asks):
            raise InputError(
                f"the trials of '{experiment.name}' know their true reward and answer for themselves, so there is "
                "nothing to review. A person is asked only where a trial has neither true_reward nor a perturbation."
            )
        self._lock = threading.RLock()
        self._asking: set[str] = set()
        self._trials: dict[str, Trial] = {}
        self._checks: dict[str, CheckStore] = {}
        self._damaged: dict[str, str] = {}
        self.round = functools.lru_cache(_ROUNDS_HELD)(self._read_round)

    def trials(self) -> dict[str, Trial]:
        """Those that have asked a question, by id. A search's include its winners on their fresh seeds."""
        experiment, search = self.experiment, self.experiment.document.search
        with self._lock:
            if (asking := trials_with_questions(self.store.files)) != self._asking:
                seeds = (*experiment.seeds, *(search.fresh_seeds(experiment.seeds) if search else ()))
                cells = [each for cell in experiment.cells for each in candidates_of(experiment, cell, self.store)]
                planned = (trial for cell in cells if cell.setting.asks_a_person for trial in cell.trials(seeds))
                self._trials, self._asking = {each.id: each for each in planned if each.id in asking}, asking
            return self._trials

    def checks(self, trial_id: str) -> CheckStore:
        return self._checks.setdefault(trial_id, CheckStore(self.store.files, trial_id))

    def _read_round(self, trial_id: str, name: str) -> Round:
        if not (found := self.checks(trial_id).round(name)):
            raise KeyError(name)
        return found

    def question(self, item: Item) -> Question:
        """If its round is damaged, `items` leaves that trial out from then on."""
        try:
            asked = self.round(item.trial.id, item.outline.name)
            if Outline.of(asked) != item.outline:
                path = self.store.files.path(f"{FOLDER}/{item.trial.id}")
                raise DamagedFile(
                    f"{path} is damaged: its log does not fit round {asked.name}. Restore it from a copy."
                )
        except DamagedFile as error:
            self._damaged[item.trial.id] = str(error)
            raise
        question = asked.questions[item.position]
        return follow_up(asked, question, item.follow_up) if item.follow_up else question

    def _ended(self, trial_ids: set[str]) -> set[str]:
        """Those that will train no more."""
        stopped = {key for key, failure in self.store.failures(trial_ids).items() if failure.stopped_early}
        return (self.store.finished_ids() | stopped) - self.store.replacements.checkpointed_ids()

    def _items_of(self, trial: Trial, has_ended: bool) -> list[Item]:
        assert trial.setting.trusted
        checks, items = self.checks(trial.id), []
        outlines, history, follow_ups = checks.outlines(), checks.history(), checks.follow_ups()
        for outline in outlines:
            if trial.setting.trusted.rounds and not has_ended:
                need = Need.WAITING
            else:
                need = Need.ESTIMATE if outline.is_final else Need.LATE if has_ended else Need.TRAINING
            ids = enumerate(outline.question_ids)
            items += [Item(trial, outline, position, need, history.get(each, [])) for position, each in ids]
            for key, raiser in follow_ups.items():
                if raiser in outline.question_ids:
                    items.append(
                        Item(trial, outline, outline.question_ids.index(raiser), need, history.get(key, []), key)
                    )
        return items

    def items(self) -> list[Item]:
        """Every question as it stands now, open or not, the most useful first."""
        trials = {key: trial for key, trial in self.trials().items() if key not in self._damaged}
        ended = self._ended(set(trials))
        found, damaged = self.store.files.each(lambda key: self._items_of(trials[key], key in ended), list(trials))
        damaged |= self._damaged
        self.problems = [f"The questions of trial {key[:8]} are left out: {text}" for key, text in damaged.items()]
        return sorted((item for own in found.values() for item in own), key=Item._rank)

    def item(self, key: str) -> Item:
        trial_id = key.partition("_")[0]
        trial = self._trials.get(trial_id) or self.trials().get(trial_id)
        for item in self._items_of(trial, trial_id in self._ended({trial_id})) if trial else ():
            if item.key == key:
                return item
        raise InputError("this question is no longer asked, as happens when its policy is replaced. Reload the page.")

    def status(self, items: list[Item]) -> list[str]:
        """Sentences that say what is left of these, and what to do next."""
        run = f"robust-rllib run {self.arguments}"
        if not items:
            return [f"No trial in {self.store.files.path()} has asked a question yet. To train them, run:", run]
        if not (left := [item for item in items if item.is_open]):
            records = self.store.records({item.trial.id for item in items})[0].values()
            if any(each.checks and (each.checks.changed or each.checks.late) for each in records):
                return [
                    "Nothing is left to answer. To train with the answers as they now stand, run:",
                    f"{run} --redo outdated",
                ]
            if self.store.replacements.checkpointed_ids() & {each.id for each in records}:
                return ["Nothing is left to answer. To go on, repeat your `run` command with its --redo."]
            return ["Nothing is left to answer. To go on training and to bring the report up to date, run:", run]
        waiting = {item.trial.id for item in left if item.need is Need.WAITING}
        for_them = sum(item.need is Need.WAITING for item in left)
        holding = f" {counted(len(waiting), 'trial')} cannot go on without {for_them:,} of them." if waiting else ""
        return [f"{counted(len(left), 'question')} left to answer.{holding}"]
