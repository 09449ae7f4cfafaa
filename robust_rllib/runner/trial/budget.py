"""A trial's budget of checks: who answers, when the trial waits, its final questions, and what its record says."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from robust_rllib.algorithms.algorithm import ArrayAlgorithm
from robust_rllib.algorithms.checking import Checking, TrueRewards
from robust_rllib.environments.checked_env import CheckedEnv
from robust_rllib.environments.episodes import can_be_filmed
from robust_rllib.errors import InputError, require_finite
from robust_rllib.policy.evaluation import Scores
from robust_rllib.rewards.checks.alarm import alarm
from robust_rllib.rewards.checks.questions import Answers, Round, transitions_of
from robust_rllib.runner.trial.final_episodes import TOO_LARGE, FinalEpisodes
from robust_rllib.runner.trial.resuming import Arrays, History
from robust_rllib.runner.trial.scoring import Scorer
from robust_rllib.store.answered import use_of
from robust_rllib.store.checks import FOLDER, CheckStore
from robust_rllib.store.files import Files
from robust_rllib.store.records import ONLY_MEASURES, Checks, TrustedUse

_PATIENCE = 20_000  # steps
_NO_EPISODE = (
    f"has ended no episode in {_PATIENCE:,} steps, so there is nothing to ask about. Give the environment a time "
    "limit, or write `trusted.per: step`"
)


def _widths(asked: Round) -> set[tuple[int, int]]:
    return {(each.episode.observations.shape[1], each.episode.actions.shape[1]) for each in asked.questions}


def _without_actions(asked: Round) -> Round:
    questions = (replace(each, episode=replace(each.episode, played=None)) for each in asked.questions)
    return replace(asked, questions=tuple(questions))


class _Person(CheckStore):
    #: Whether the environment of the episodes that are being asked about was seen to be a simulator.
    may_film = False

    def ask(self, asked: Round) -> Round:
        """An earlier attempt's round stands, though the environment's code may have changed since."""
        standing = super().ask(asked if self.may_film else _without_actions(asked))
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
        self._checker = self._checking.checker
        self._person = None if self._checking.true_rewards else _Person(files, trial_id)
        self._checking.person = self._person
        if self._person:
            env = algorithm.env_runner.environments[0]
            self._person.may_film = isinstance(env, CheckedEnv) and can_be_filmed(env)
            stored = {each.name for each in self._person.outlines()}
            for lost in (each for each in self._checker.rounds if each.name not in stored):
                self._person.ask(lost)  # the checkpoint was copied without its questions
        self._final: Round | None = None
        self._final_answers: Answers = {}
        self._no_estimate: str | None = None

    def awaited_in_training(self) -> list[str]:
        """The ids of the questions without whose answers training must not go on."""
        if self._person and self._checking.is_waiting:
            self._algorithm.take_answers()
            if self._checking.is_waiting:
                return [each.id for each in self._checker.open_questions]
        return []

    def note_answers(self) -> None:
        """Call it after each iteration, which has trained on those that the algorithm holds."""
        history, answers = self._history, self._checker.answers
        if self._algorithm.reward_metrics.env_steps >= _PATIENCE and not self._checker.pool.episodes:
            self._warn(_NO_EPISODE)
        if answers == history.answers:
            return
        revised = {key for key, value in history.answers.items() if value is not None and answers.get(key) != value}
        history.revised_answers, history.answers = sorted({*history.revised_answers, *revised}), dict(answers)
        if history.first_alarm is None and (sounded := alarm(self._checker.rounds, answers)):
            history.first_alarm = self._algorithm.reward_metrics.env_steps
            onward = "It goes on, with its rewards corrected by the answers" if self._checker.learns else ONLY_MEASURES
            self._warn(f"raised the alarm at step {history.first_alarm:,}. {sounded} {onward}")

    def score_and_ask(self, scorer: Scorer, policy: Arrays) -> Scores:
        """Scores the final policy, and spends what is left on it. A person is asked about one policy only once."""
        name = f"final{self._algorithm.weights_digest()[:8]}"
        self._final = self._person.round(name) if self._person else None
        if self._final or not self._checker.left:
            scores = scorer.final(policy)
        else:
            scores, played = scorer.final_to_check(policy, self._checker.left)
            self._final = None if played.too_large else self._ask(name, played)
        if not self._final:
            self._no_estimate = TOO_LARGE if self._checker.left else "no check was left for it. Raise trusted.budget"
        if self._person:
            self._person.set_final(name)
            self._final_answers = self._person.answers()
        return scores

    def _ask(self, name: str, played: FinalEpisodes) -> Round:
        rewards, env_steps = self._algorithm.rewards_before_answers, self._algorithm.reward_metrics.env_steps
        asked = self._checker.choose_final(name, played.episodes, rewards, env_steps)
        if self._person:
            self._person.may_film = played.can_be_filmed
            return self._person.ask(asked)
        times, truth = np.concatenate([each.times for each in played.episodes]), TrueRewards()
        require_finite("reward in evaluation", clean := np.concatenate(played.clean_rewards))
        truth.add(times, clean, times)
        truth.ask(asked)
        self._final_answers = truth.answers()
        return asked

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
            no_estimate=self._no_estimate,
            answers={} if self._person else None,
        )
        answers = self._person.answers() if self._person else {**checker.answers, **self._final_answers}
        return use_of(checks, [*checker.rounds, *filter(None, [self._final])], answers)
