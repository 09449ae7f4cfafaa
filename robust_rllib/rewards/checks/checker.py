"""Spends a budget of checks: it watches the steps, asks questions in rounds, and learns from the answers."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from robust_rllib.rewards.checks.choosing import Distances, in_turn
from robust_rllib.rewards.checks.draws import Draw, draw
from robust_rllib.rewards.checks.features import Pay, features_of, relevance_to_pay, scales_of
from robust_rllib.rewards.checks.follow_ups import follow_ups, raised
from robust_rllib.rewards.checks.offsets import Checked, Offsets
from robust_rllib.rewards.checks.pool import EpisodePool
from robust_rllib.rewards.checks.questions import DRAWN, NEW, UNSURE, Answers, Episode, Question, Round, transitions_of
from robust_rllib.rewards.checks.verdicts import Rulings, Verdicts, are_verdicts, claiming, with_levels
from robust_rllib.rewards.transitions import Transitions
from robust_rllib.spec.seeding import stream
from robust_rllib.spec.trial import Trusted

#: Gives the rewards of some steps as they would be without answers: a corrector's, or else the readings.
Rewards = Callable[[Transitions], np.ndarray]

_DRAWN_SHARE = 0.3  # of a round in training
_FAVOUR_OF_FALSE_PAY = 0.1  # in that draw, beside 1 for pay that stands. The alarm needs some
_ENDING = 0.5  # a detector that ends episodes does so on more than this share of the best paid steps
_MOST_CANDIDATES = 4000  # steps
#: A policy is caught in an exploit if the answers leave it at most this share of its excess pay, on so many steps.
_EXPLOITING, _LATEST_STEPS = 0.1, 1000


class _Units:
    """The steps of some episodes, and the units among them that one answer is about."""

    def __init__(self, episodes: Sequence[Episode], whole_episodes: bool, rewards: Rewards) -> None:
        self.episodes, self._whole = episodes, whole_episodes
        self.steps = transitions_of(episodes)
        self.rewards = rewards(self.steps)
        lengths = np.array([len(each) for each in episodes])
        self.episode_of, self._starts = np.repeat(np.arange(len(lengths)), lengths), np.cumsum(lengths) - lengths
        #: Each step's unit.
        self.unit_of = self.episode_of if whole_episodes else np.arange(len(self.steps))

    def sums(self, per_step: np.ndarray) -> np.ndarray:
        return np.bincount(self.unit_of, np.nan_to_num(per_step))

    def draw(self, guesses: np.ndarray, count: int, rng: np.random.Generator, favour: np.ndarray | None = None) -> Draw:
        episodes = np.arange(len(self.episodes)) if self._whole else self.episode_of
        favour = None if favour is None else self.sums(favour)
        return draw(episodes, self.sums(self.steps.rewards), self.sums(guesses), count, rng, favour)

    def question(self, unit: int, why: str) -> Question:
        """It has no id yet."""
        if self._whole:
            return Question("", self.episodes[unit], None, why)
        episode, step = self.episodes[self.episode_of[unit]], int(unit - self._starts[self.episode_of[unit]])
        near = episode.around(step)
        return Question("", near, step + episode.offset - near.offset, why)


def _numbered(name: str, questions: Sequence[Question]) -> tuple[Question, ...]:
    return tuple(replace(each, id=f"{name}-{number}") for number, each in enumerate(questions, 1))


def _times(questions: Sequence[Question]) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *(each.episode.times[each.rows] for each in questions)])


def _steps_asked(questions: Sequence[Question]) -> tuple[Transitions, np.ndarray]:
    """The steps that they are about, and for each the position of its question."""
    starts = np.cumsum([0, *(len(each.episode) for each in questions)])
    rows = [start + np.arange(len(each.episode))[each.rows] for start, each in zip(starts, questions, strict=False)]
    steps = transitions_of([each.episode for each in questions]).take(np.concatenate(rows))
    return steps, np.repeat(np.arange(len(rows)), [len(each) for each in rows])


class Checker:
    """Whoever trains adds the steps to `pool`, and decides when to ask. It can be pickled.

    One that does not `learn` draws every question at random, and leaves the rewards alone. `gamma` is the trainer's
    discount, by which a false ending is charged. `exact` answers are the true rewards themselves, never a yes or no.
    Follow-ups are not among its `questions`, and cost nothing of the budget.
    """

    def __init__(self, trusted: Trusted, seed: int | None, *, learns: bool, gamma: float, exact: bool = False) -> None:
        assert trusted.budget
        self.budget, self.learns, self._exact = trusted.budget, learns, exact
        self._whole_episodes, self._seed, self._gamma = trusted.per == "episode", seed, gamma
        self.pool = EpisodePool(self._whole_episodes)
        self.rounds: list[Round] = []
        #: To the questions of `rounds` and their follow-ups, as of the last `take`.
        self.answers: dict[str, float | None] = {}
        self.offsets: Offsets | None = None

    @property
    def questions(self) -> list[Question]:
        return [question for each in self.rounds for question in each.questions]

    def _with_follow_ups(self) -> list[Question]:
        return [*self.questions, *follow_ups(self.rounds, self.answers)]

    @property
    def open_questions(self) -> list[Question]:
        """With the follow-ups."""
        return [each for each in self._with_follow_ups() if each.id not in self.answers]

    @property
    def answered(self) -> list[tuple[Question, float]]:
        """With the follow-ups."""
        return [(each, true) for each in self._with_follow_ups() if (true := self.answers.get(each.id)) is not None]

    @property
    def checked(self) -> list[tuple[Question, float]]:
        return [(each, true) for each in self.questions if (true := self.answers.get(each.id)) is not None]

    @property
    def left(self) -> int:
        """How many more questions may be asked."""
        return self.budget - len(self.questions)

    def _corrected(self, units: _Units) -> np.ndarray:
        return self.offsets(units.steps, units.rewards) if self.offsets else units.rewards

    def choose(self, count: int, rewards: Rewards, env_steps: int) -> Round:
        """The next round, of up to `count` questions. The pool must hold an episode. It counts once it is `add`ed."""
        name, rng = str(len(self.rounds) + 1), stream(self._seed, "checks", len(self.rounds))
        count, units = min(count, self.left), _Units(self.pool.episodes, self._whole_episodes, rewards)
        pay = Pay.of(units.rewards, self.pool.early)
        drawn, random = self._drawn(pay, count, rewards, rng) if self.pool.latest else (None, [])
        chosen = self._chosen(units, pay, count - len(random), [*self.questions, *random], rewards, rng)
        return self._with_levels(Round(name, env_steps, _numbered(name, list(in_turn(chosen, random))), drawn), units)

    def _with_levels(self, asked: Round, units: _Units) -> Round:
        if self._exact:
            return asked
        pay = claiming(Pay.of(units.rewards, self.pool.early), units.rewards)
        return with_levels(asked, self.rounds[-1].levels if self.rounds else (), units.steps, units.rewards, pay)

    def _drawn(self, pay: Pay, count: int, rewards: Rewards, rng: np.random.Generator) -> tuple[Draw, list[Question]]:
        """The random part of a round, from the latest episodes. It favours what the policy is being paid for."""
        latest = _Units(self.pool.latest, self._whole_episodes, rewards)
        guesses, excess, favour = self._corrected(latest), pay.excess(latest.rewards), None
        if self.learns:
            count = math.ceil(_DRAWN_SHARE * count)
            favour = (guesses - pay.usual).clip(0) * (excess > 0) + _FAVOUR_OF_FALSE_PAY * excess
        drawn = latest.draw(guesses, count, rng, favour)
        return drawn, [latest.question(unit, DRAWN) for unit in drawn.picked]

    def _chosen(
        self, units: _Units, pay: Pay, count: int, asked: list[Question], rewards: Rewards, rng: np.random.Generator
    ) -> list[Question]:
        """By turns, the well paid step that is least like any asked about, and such a one that is also in doubt."""
        assert units.steps.times is not None
        features, high = features_of(units.steps, units.rewards), units.rewards > pay.threshold
        unasked = ~np.isin(units.steps.times, _times(asked))
        if not (count and self.learns and unasked.any()):
            return []
        # The well paid come first, and the others fill what room is left.
        rows = np.flatnonzero(unasked)
        rows = rows[np.argsort(rng.random(len(rows)) - high[rows])[:_MOST_CANDIDATES]]
        relevance = relevance_to_pay(features, pay, rng) + (self.offsets.importances() if self.offsets else 0)
        scales = scales_of(features, relevance)
        points, unit_of = features[rows] * scales, units.unit_of[rows]
        distances = Distances(points)
        if asked:
            steps, _ = _steps_asked(asked)
            distances.check(features_of(steps, rewards(steps)) * scales)

        excess = pay.excess(units.rewards[rows])
        if not high.any():  # then the better paid count for more
            excess = rankdata(units.rewards[rows])
        doubts = self.offsets.doubts(features[rows], units.rewards[rows]) if self.offsets else 0 * excess
        weights, is_open, chosen = {NEW: excess, UNSURE: doubts}, np.ones(len(rows)), []
        for why in itertools.islice(itertools.cycle(weights), count):
            for reason, weight in ((why, weights[why]), (NEW, excess)):
                if (best := distances.best(weight * is_open)) is not None:
                    chosen.append(units.question(unit_of[best], reason))
                    is_open[same := unit_of == unit_of[best]] = 0
                    distances.check(points[same])
                    break
        return chosen

    def add(self, asked: Round) -> None:
        self.rounds.append(asked)
        self.pool.mark()

    def choose_final(self, name: str, episodes: Sequence[Episode], rewards: Rewards, env_steps: int) -> Round:
        """Spends what is left on these episodes of the final policy, at random. It is not for `add`."""
        units = _Units(episodes, self._whole_episodes, rewards)
        drawn = units.draw(self._corrected(units), self.left, stream(self._seed, "final checks"))
        questions = _numbered(name, [units.question(unit, DRAWN) for unit in drawn.picked])
        return self._with_levels(Round(name, env_steps, questions, drawn, is_final=True), units)

    def take(self, answers: Answers, rewards: Rewards) -> None:
        """`answers` are all that stand now. It learns anew if any differs from before."""
        keys = [*(each.id for each in self.questions), *raised(self.rounds, answers)]
        own = {key: answers[key] for key in keys if key in answers}
        if own != self.answers:
            self.answers = own
            self.offsets = self._fit(rewards) if self.learns and self.checked else None

    def _fit(self, rewards: Rewards) -> Offsets | None:
        questions, answers = zip(*self.checked, strict=True)
        units = _Units(self.pool.episodes or [each.episode for each in questions], self._whole_episodes, rewards)
        steps, owners = _steps_asked(questions)
        checked, pay = Checked(steps, rewards(steps), owners, np.array(answers)), Pay.of(units.rewards, self.pool.early)
        verdicts = Verdicts(Rulings.of(self.rounds, self.answers), claiming(pay, units.rewards))
        is_verdict = np.array(list(map(verdicts.rulings.is_verdict, questions, answers)))
        is_verdict |= not self._exact and are_verdicts(answers, np.bincount(owners, checked.rewards))
        spares = bool(is_verdict.any()) and not checked.doubts_spared_pay(verdicts, is_verdict)
        if is_verdict.any():
            checked = checked.with_verdicts_as_rewards(verdicts, is_verdict, spares)
        others = np.flatnonzero(~(verdicts.spared(units.steps, units.rewards) & spares))
        if not (len(checked.answers) and len(others)):
            return None
        rng = stream(self._seed, "answers", len(answers))
        offsets = Offsets.fit(checked, pay, units.steps.take(others), units.rewards[others], rng)
        offsets = replace(offsets, verdicts=verdicts if spares else None)
        return replace(offsets, failing=self._worth_of_failing(units, offsets))

    def deter(self, rewards: Rewards, allowed: bool) -> None:
        """Has false pay charged for, as long as the latest episodes earn hardly any other.

        A policy that has learnt an exploit stays there once it pays nothing, since nothing else does either. The charge
        would also deter a policy whose way to the goal leads through false pay, so it must not be `allowed` for good.
        """
        if not (offsets := self.offsets):
            return
        if deters := bool(allowed and offsets.forests[1] and self.pool.episodes):
            count = np.searchsorted(np.cumsum([len(each) for each in self.pool.episodes[::-1]]), _LATEST_STEPS) + 1
            units = _Units(self.pool.episodes[-count:], self._whole_episodes, rewards)
            excess = offsets.pay.excess(units.rewards) * ~offsets.spared(units.steps, units.rewards)
            kept = (self._corrected(units) - offsets.pay.usual)[excess > 0].sum()
            deters = bool(kept <= _EXPLOITING * excess.sum())
        self.offsets = replace(offsets, deters=deters)

    def _worth_of_failing(self, units: _Units, offsets: Offsets) -> float | None:
        """The discounted return of going on for good as the worst of these episodes did, and then ending as badly.

        None unless it is the pay that ends episodes. Otherwise a true ending may just have a noisy reading.
        """
        assert units.steps.terminated is not None
        pay, corrected = offsets.pay, offsets(units.steps, units.rewards)
        ended, high = units.steps.terminated, units.rewards > pay.threshold
        claims = np.where(offsets.spared(units.steps, units.rewards), pay.usual, units.rewards)
        best = claims > max(pay.threshold, (pay.usual + claims.max()) / 2)
        if not best.any() or high.all() or ended[best].mean() <= max(_ENDING, 2 * ended[~high].mean()):
            return None
        going_on = ~ended & ~high
        counts = np.bincount(units.episode_of, going_on)
        rates = np.bincount(units.episode_of, corrected * going_on) / np.maximum(counts, 1)
        horizon = self._gamma / (1 - self._gamma) if self._gamma < 1 else max(map(len, units.episodes))
        return float(horizon * rates.min(initial=0) + corrected[ended].min(initial=0))
