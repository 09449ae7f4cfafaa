"""A trial's budget of checks: who answers, when the trial waits, its final questions, and what its record says."""

from collections.abc import Callable

import numpy as np

from robust_rllib.algorithms.algorithm import ArrayAlgorithm
from robust_rllib.algorithms.checking import Checking, TrueRewards
from robust_rllib.errors import InputError, require_finite
from robust_rllib.rewards.checks.alarm import alarm
from robust_rllib.rewards.checks.questions import Answers, Round, transitions_of
from robust_rllib.runner.trial.final_episodes import TOO_LARGE, FinalEpisodes
from robust_rllib.runner.trial.resuming import History
from robust_rllib.store.answered import use_of
from robust_rllib.store.checks import FOLDER, CheckStore
from robust_rllib.store.files import Files
from robust_rllib.store.records import ONLY_MEASURES, Checks, TrustedUse


def _widths(asked: Round) -> set[tuple[int, int]]:
    return {(each.episode.observations.shape[1], each.episode.actions.shape[1]) for each in asked.questions}


class _Person(CheckStore):
    def ask(self, asked: Round) -> Round:
        """An earlier attempt's round stands, though the environment's code may have changed since."""
        standing = super().ask(asked)
        if len(_widths(standing) | _widths(asked)) > 1:
            then, now = _widths(standing).pop(), _widths(asked).pop()
            raise InputError(
                f"its stored questions do not fit the environment. Their observations and actions have {then[0]:,} and "
                f"{then[1]:,} values, and today's have {now[0]:,} and {now[1]:,}. Restore the environment; or, to be "
                f"asked anew, move {self.files.path(f'{FOLDER}/{self.trial_id}')} out of the store."
            )
        return standing


class Budget:
    """`files` are the main store's, also under --redo, so that nobody is asked twice."""

    def __init__(
        self, algorithm: ArrayAlgorithm, files: Files, trial_id: str, history: History, warn: Callable[[str], None]
    ) -> None:
        assert algorithm.checking
        self._checking: Checking = algorithm.checking
        self._algorithm, self._history, self._warn = algorithm, history, warn
        self._checker, self._seen = self._checking.checker, dict(self._checking.checker.answers)
        self._person = None if self._checking.true_rewards else _Person(files, trial_id)
        self._checking.person = self._person
        if self._person:
            stored = {each.name for each in self._person.outlines()}
            for lost in (each for each in self._checker.rounds if each.name not in stored):
                self._person.ask(lost)  # the checkpoint was copied without its questions
        self._final: Round | None = None
        self._final_answers: Answers = {}
        self._no_estimate: str | None = None

    @property
    def checks_left(self) -> int:
        return self._checker.left

    def awaited_in_training(self) -> list[str]:
        """The ids of the questions without whose answers training must not go on."""
        if self._person and self._checking.is_waiting:
            self._algorithm.take_answers()
            self.note_answers()
            if self._checking.is_waiting:
                return [each.id for each in self._checker.open_questions]
        return []

    def note_answers(self) -> None:
        """Call it whenever the algorithm may have taken some."""
        history, answers = self._history, self._checker.answers
        if answers == self._seen:
            return
        revised = {key for key, value in self._seen.items() if value is not None and answers.get(key) != value}
        history.revised_answers, self._seen = sorted({*history.revised_answers, *revised}), dict(answers)
        if history.first_alarm is None and (sounded := alarm(self._checker.rounds, answers)):
            history.first_alarm = self._algorithm.reward_metrics.env_steps
            onward = "The answers correct its rewards from here on" if self._checker.learns else ONLY_MEASURES
            self._warn(f"raised the alarm at step {history.first_alarm:,}. {sounded} {onward}")

    def ask_final(self, played: FinalEpisodes) -> None:
        """Spends what is left on the final policy. A person is asked about one policy only once."""
        if played.too_large:
            self._no_estimate = TOO_LARGE
            return
        algorithm = self._algorithm
        name, env_steps = f"final{algorithm.weights_digest()[:8]}", algorithm.reward_metrics.env_steps
        asked = self._checker.choose_final(name, played.episodes, algorithm.rewards_before_answers, env_steps)
        if self._person:
            self._final = self._person.ask(asked)
            self._person.set_final(name)
            self._final_answers = self._person.answers()
        else:
            times, truth = np.concatenate([each.times for each in played.episodes]), TrueRewards()
            require_finite("reward in evaluation", clean := np.concatenate(played.clean_rewards))
            truth.add(times, clean, times)
            self._final, self._final_answers = truth.ask(asked), truth.answers()

    def awaited_at_end(self) -> list[str]:
        """The ids of the questions about the final policy, without whose answers the trial must not finish."""
        if not (self._final and self._checking.waits_at_end):
            return []
        return [each.id for each in self._final.questions if each.id not in self._final_answers]

    def follow(self, standing: Checks | None) -> None:
        """Another driver's attempt may have finished first, with another final policy."""
        if self._person and standing and standing.final_asked:
            self._person.set_final(standing.rounds[-1])

    def _has_corrected(self) -> bool:
        checker = self._checker
        if not (checker.offsets and checker.pool.episodes):
            return False
        steps = transitions_of(checker.pool.episodes)
        rewards = self._algorithm.rewards_before_answers(steps)
        return not np.allclose(checker.offsets(steps, rewards), rewards)

    def use(self) -> TrustedUse:
        checker, history = self._checker, self._history
        learns_from_person = bool(self._person and checker.learns)
        checks = Checks(
            corrects=checker.learns,
            corrected=self._has_corrected(),
            learnt={each.id: true for each, true in checker.answered} if learns_from_person else None,
            revised=len(history.revised_answers) * learns_from_person,
            first_alarm=history.first_alarm,
            no_estimate=self._no_estimate if checker.left else "its budget left no check for it. Raise trusted.budget",
            answers={} if self._person else None,
        )
        answers = self._person.answers() if self._person else {**checker.answers, **self._final_answers}
        return use_of(checks, [*checker.rounds, *filter(None, [self._final])], answers)
