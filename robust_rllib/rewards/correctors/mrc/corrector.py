"""Schedules MRC's learning by rows seen, follows a reward that changes, and takes in missing readings."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from robust_rllib.errors import InputError, is_finite
from robust_rllib.rewards.base import Diagnosing, Diagnosis, Seed, validated
from robust_rllib.rewards.correctors.mrc.memory import FRESH_ROWS, LATEST_ROWS, RECENT_ROWS, Memory
from robust_rllib.rewards.correctors.mrc.misses import crowd_an_edge, have_grown, misses_of, no_misses, rows_in
from robust_rllib.rewards.correctors.mrc.model import Model, Trainer
from robust_rllib.rewards.correctors.mrc.opinion import LazyOpinion
from robust_rllib.rewards.correctors.mrc.units import Units
from robust_rllib.rewards.faults.detector import Kind, Task
from robust_rllib.rewards.faults.findings import Findings
from robust_rllib.rewards.faults.readings import Opinion, Readings
from robust_rllib.rewards.rowwise import is_nan, some, where
from robust_rllib.rewards.stats import ends_early
from robust_rllib.rewards.transitions import Rows, Transitions
from robust_rllib.spec.seeding import stream
from robust_rllib.spec.settings import Settings

NOTHING_LEARNT = "The corrector has learnt nothing, since it has had under 1,000 readings, or only equal ones."
NO_FAULT = (
    "The corrector found no fault in the readings alone. Only some true rewards can show a steady bias, false pay in "
    "particular states, or scatter that is faint beside the reward's own spread."
)
NO_CHANGE = "It changes no reading."
_OUTLIERS = "The corrector found readings that are far from the most likely reward, but no known kind of fault."
_METHOD = "It puts the most likely reward in place of what it takes for noise, which may include luck."
_ROWS_PER_FIT = 1000  # smaller updates are pooled, so that the work follows the rows and not the calls
_ROWS_PER_ROUND = 500
EAGER_ROWS = 8000  # until so many, it learns at every chance
_FIT_GROWTH, _MOST_WAITING = 0.25, 16_000  # rows that may wait for a fit: a share of those learnt, and a number
_ALERTS_IN_A_ROW, _ROWS_PER_ALERT = 3, 32_000  # a step that f cannot fit would raise one at every update
_FIRST_ALERT = -_ALERTS_IN_A_ROW * _ROWS_PER_ALERT
_MOST_OWED_ROUNDS = 10  # for rows that waited, since f already fitted them
_MAX_ROWS_BETWEEN_SEARCHES = 128_000
_TREE_GROWTH = 2  # in the rows seen, between two trees
_OVERFLOW, _OVERFLOW_RATIO = 1e9, 1e4  # a reading beyond the first, and the second times the usual, is no reward
_ZOOM, _MAX_ZOOMS = 3, 2  # a fit is repeated if leaving out the spikes makes the scale so many times finer
_MODES_SAMPLED = 2000
_BEHIND, _CHANGED = 0.5, 1  # in the loss on the latest rows: how far it has risen, and how much forgetting lowers it
_FAR_BEHIND = 2  # the most that it must have risen, after fits from new starts that did not last


class _Arguments(Settings):
    seed: Seed = 0


def _next_search(seen: int) -> int:
    """A search costs as much as 20,000 rows do, so it is soon repeated only if it had few to go on."""
    return min(seen * (4 if seen < FRESH_ROWS else 8), seen + _MAX_ROWS_BETWEEN_SEARCHES)


def _loss_in_reward_units(fit: tuple[Model, float]) -> float:
    """Models that standardise the reward differently can be compared by this."""
    model, loss = fit
    return loss + math.log(model.units.reward_scale)


class MRC(Diagnosing):
    """The modal reward critic. It learns each transition's most likely reward and the noise around it, untold.

    It erases true rewards that come by chance, so prefer `AutoCorrector` unless you know that the reward has no luck in
    it. Rewards pass unchanged until it has had 1,000, except that a NaN is filled.

    Args:
        seed: For its networks and its sample of earlier rows.
        device: Has no effect. Its networks are too small to gain from a GPU, so they always run on the CPU.

    Example:
        >>> import numpy as np
        >>> from robust_rllib import MRC, Transitions
        >>> rng = np.random.default_rng(0)
        >>> states = np.eye(4)[rng.integers(4, size=2000)]
        >>> clean = states @ [1.0, 2.0, 3.0, 4.0]
        >>> observed = np.where(rng.random(2000) < 0.3, rng.uniform(-9, 9, 2000), clean)
        >>> batch = Transitions(states, np.zeros((2000, 1)), states, observed)
        >>> corrector = MRC(seed=0)
        >>> metrics = corrector.update(batch)
        >>> bool(np.abs(corrector.correct(batch) - clean).mean() < 0.1 * np.abs(observed - clean).mean())
        True
    """

    fills_missing = True

    def __init__(self, *, seed: int | None = 0, device: str = "cpu") -> None:
        seed = validated(type(self).__name__, _Arguments, seed=seed)["seed"]
        self._rng = stream(seed, "modal reward critic")
        self._memory: Memory | None = None
        self._model: Model | None = None
        self._learnt_rows = self._next_search = self._next_tree = 0
        self._least_loss = math.inf
        #: The misses of the rows that were found able to wait for the next fit.
        self._waiting = no_misses()
        #: How far the loss must rise for a fit from new starts, until so many rows have been seen.
        self._leeway, self._leeway_until = _BEHIND, 0
        self._next_alert = _FIRST_ALERT
        self._metrics = {"loss": 0.0}
        self._action_columns = 0, 0  # where the action lies among the features

    def update(self, fresh: Transitions) -> dict[str, float]:
        """Remembers new steps, and learns once 1,000 more have come, unless it already fits them.

        Args:
            fresh: Steps that it has not learnt from before, in time order.

        Returns:
            `loss` and, once it has learnt anything, `noise_rate`, `peak_width`, `peak_is_noise` and `teeth`.
        """
        fresh = self._checked(fresh)
        rows = self._with_readings(self._rows(fresh))
        first, count = (np.size(column) // len(fresh) for column in (fresh.observations, fresh.actions))
        self._action_columns = first, first + count
        if self._memory is None:
            self._memory = Memory.empty(rows.features.shape[1])
        for start in range(0, len(rows.rewards), RECENT_ROWS):
            self._memory.add(rows.take(slice(start, start + RECENT_ROWS)), self._rng)
            if self._new_rows(self._memory) >= _ROWS_PER_FIT and not self._let_wait(self._memory):
                self._learn(self._memory)
        return dict(self._metrics)

    def _new_rows(self, memory: Memory) -> int:
        """Those that are neither learnt nor waiting."""
        return memory.seen - self._learnt_rows - rows_in(self._waiting)

    def _let_wait(self, memory: Memory) -> bool:
        """Adds the new rows to those that wait for a fit, unless that is due or f fits them worse than usual."""
        if self._model is None or memory.seen <= EAGER_ROWS:
            return False
        new = memory.slots.take(memory.latest(min(self._new_rows(memory), RECENT_ROWS)))
        opinion, seen = LazyOpinion(self._model, new.features, new.rewards, new.ends), memory.seen
        if seen >= self._next_alert and crowd_an_edge(new.features, opinion.residuals, opinion.foreseen):
            self._next_alert = max(self._next_alert, seen - (_ALERTS_IN_A_ROW - 1) * _ROWS_PER_ALERT) + _ROWS_PER_ALERT
            self._next_tree = 0  # the policy may have reached a new reward, which trees find sooner than a network
            return False
        if seen >= min(self._learnt_rows + min(_FIT_GROWTH * self._learnt_rows, _MOST_WAITING), self._next_search):
            return False
        misses = misses_of(opinion.residuals)
        if have_grown(misses, self._model.misses) or have_grown(self._waiting + misses, self._model.misses):
            return False
        self._waiting = self._waiting + misses
        return True

    def fit_once(self, rows: Rows) -> Model | None:
        """For an audit: one fit to all these rows, however few. None if their rewards are all equal."""
        self._memory = Memory.of(self._with_readings(rows), self._rng)
        self._learn(self._memory)
        return self._model

    def _rows(self, batch: Transitions) -> Rows:
        rows = Rows.of(batch)
        if self._memory is not None and rows.features.shape[1] != self._memory.slots.features.shape[1]:
            raise InputError("these transitions are not as wide as the earlier ones. Give them a new corrector.")
        return rows

    def _usual(self, rewards: np.ndarray) -> np.ndarray:
        """The readings so far, or else these."""
        return self._memory.held().rewards if self._memory else np.extract(~is_nan(rewards), rewards)

    def _without_overflows(self, rewards: np.ndarray) -> np.ndarray:
        """NaN in place of an overflow, such as 2^32 among rewards of about 1."""
        huge = abs(rewards) > _OVERFLOW
        if not some(huge):
            return rewards
        sizes = np.abs(self._usual(rewards))
        usual = np.quantile(sizes[sizes > 0], 0.5, method="lower") if sizes.any() else np.inf
        return where(huge & (abs(rewards) > _OVERFLOW_RATIO * usual), np.nan, rewards)

    def _with_readings(self, rows: Rows) -> Rows:
        missing = np.isnan(self._without_overflows(rows.rewards))
        return rows.take(~missing) if missing.any() else rows

    def _fit(self, last: Model | None, trainer: Trainer) -> tuple[Model, float]:
        """A new model, and its loss on the latest rows."""
        held = trainer.memory.held()
        sample = held.features[:: math.ceil(len(held.features) / _MODES_SAMPLED)]
        model, loss = trainer.fit(last, Units.of(held.features, held.rewards, last.modes(sample) if last else None))
        for _ in range(_MAX_ZOOMS if trainer.searches else 0):
            finer = Units.of(held.features, held.rewards, model.modes(sample))
            if finer.reward_scale > model.units.reward_scale / _ZOOM:
                break
            model, loss = trainer.fit(model, finer, new_classifier=True)
        return model, loss

    def _catch_up(self, fit: tuple[Model, float], trainer: Trainer) -> tuple[Model, float]:
        """Starts anew, since the latest rows fit far worse than they used to.

        A policy may have reached new states, which a new fit to the whole memory learns. Or the reward has changed,
        and then only the latest rows are right. The others are forgotten if that alone restores the fit.
        """
        anew = replace(trainer, searches=True, regrows=True, rounds=FRESH_ROWS // _ROWS_PER_ROUND)
        fit = min(fit, self._fit(None, anew), key=_loss_in_reward_units)
        latest = trainer.memory.slots.take(trainer.memory.latest(LATEST_ROWS))
        if _loss_in_reward_units(fit) < self._least_loss + _BEHIND or np.ptp(latest.rewards) == 0:
            return fit
        memory = Memory.of(latest, self._rng)
        rival = self._fit(None, replace(anew, memory=memory))
        if _loss_in_reward_units(rival) > _loss_in_reward_units(fit) - _CHANGED:
            return fit
        self._memory, self._learnt_rows = memory, memory.seen
        self._next_search, self._next_tree = _next_search(memory.seen), 0
        self._leeway_until, self._next_alert = 0, _FIRST_ALERT
        return rival

    def _learn(self, memory: Memory) -> None:
        seen, owed = memory.seen, math.ceil((memory.seen - self._learnt_rows) / _ROWS_PER_ROUND)
        rounds = max(math.ceil(self._new_rows(memory) / _ROWS_PER_ROUND), min(owed, _MOST_OWED_ROUNDS))
        if seen < FRESH_ROWS:  # each new episode may still be unlike any before
            rounds = FRESH_ROWS // _ROWS_PER_ROUND
        self._learnt_rows, self._waiting = seen, no_misses()
        if np.ptp(memory.held().rewards) == 0:  # nothing to correct, and no spread to measure by
            self._model, self._metrics = None, {"loss": 0.0}
            return
        searches = self._model is None or seen >= self._next_search
        trainer = Trainer(memory, rounds, searches, seen >= self._next_tree, self._rng)
        if trainer.searches:
            self._next_search = _next_search(seen)
        if trainer.regrows or trainer.searches:
            self._next_tree = min(seen * _TREE_GROWTH, seen + 2 * RECENT_ROWS)
        fit = self._fit(self._model, trainer)
        leeway = self._leeway if seen < self._leeway_until else _BEHIND
        if _loss_in_reward_units(fit) > self._least_loss + leeway:
            # On some tasks the loss swings widely by itself, and each swing would cost a search.
            self._leeway = min(2 * leeway, _FAR_BEHIND)
            self._leeway_until = seen + min(seen, _MAX_ROWS_BETWEEN_SEARCHES)
            fit, self._least_loss = self._catch_up(fit, trainer), math.inf
        self._least_loss = min(self._least_loss, _loss_in_reward_units(fit))
        model, loss = fit
        self._model = model
        self._metrics = {
            "loss": loss,
            "noise_rate": model.classifier.noise_rate,
            "peak_width": model.comb.width * model.units.reward_scale,
            "peak_is_noise": float(not model.comb.sharp),
            "teeth": float(len(model.comb.teeth)),
        }

    def _lazy_opinion(self, rows: Rows) -> Opinion:
        """Only its fields can be read."""
        rewards = self._without_overflows(rows.rewards)
        if self._model is not None:
            return cast(Opinion, LazyOpinion(self._model, rows.features, rewards, rows.ends))
        if some(missing := is_nan(rewards)):
            usual = self._usual(rewards)
            rewards = where(missing, np.median(usual) if len(usual) else 0, rewards)
        return Opinion.none(rewards, missing)

    def opinion(self, rows: Rows) -> Opinion:
        lazy = self._lazy_opinion(rows)
        return Opinion._make(getattr(lazy, name) for name in Opinion._fields)

    def _corrected(self, rows: Rows) -> np.ndarray:
        """Of a batch or of a lone row."""
        return self._lazy_opinion(rows).corrected

    def correct(self, batch: Transitions) -> np.ndarray:
        return self._corrected(self._rows(self._checked(batch)))

    def _correct_lone(self, row: Rows) -> float | None:
        fits = self._memory is None or len(row.features) == self._memory.slots.features.shape[1]
        return float(self._corrected(row)) if fits and is_finite(row.features) else None

    def _readings(self, rows: Rows) -> Readings:
        return Readings.of(rows, self.opinion(rows))

    def _run_detectors(self) -> Findings:
        """On all that it remembers."""
        if self._model is None or self._memory is None:
            return Findings()
        rows = self._memory.in_order()
        early = ends_early(rows.ends[-RECENT_ROWS:], rows.terminated)
        task = Task(self._model.units.reward_scale, early, slice(*self._action_columns))
        return Findings.of(self._readings(rows), task)

    def diagnosis(self) -> Diagnosis:
        if (model := self._model) is None:
            return Diagnosis(NOTHING_LEARNT, NO_CHANGE)
        findings, rate = self._run_detectors(), model.classifier.noise_rate
        if any(each.kind == Kind.DRIFT for each in findings.found):  # both figures would be mostly f's lag
            return Diagnosis(findings.summary, _METHOD)
        scatter = None if model.comb.sharp else model.comb.width * model.units.reward_scale
        return Diagnosis(findings.summary or (_OUTLIERS if rate else NO_FAULT), _METHOD, rate or None, scatter)

    def get_state(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "memory": None if self._memory is None else self._memory.get_state(),
            "model": None if self._model is None else self._model.get_state(),
            "learnt_rows": self._learnt_rows,
            "next_search": self._next_search,
            "next_tree": self._next_tree,
            "least_loss": self._least_loss,
            "waiting": self._waiting.copy(),
            "next_alert": self._next_alert,
            "leeway": [self._leeway, self._leeway_until],
            "metrics": dict(self._metrics),
            "action_columns": list(self._action_columns),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        memory, model = state["memory"], state["model"]
        self._memory = None if memory is None else Memory.from_state(memory)
        self._model = None if model is None else Model.from_state(model, self._rng)
        self._rng.bit_generator.state = state["rng"]  # last: building the networks drew from it
        self._learnt_rows, self._next_search = state["learnt_rows"], state["next_search"]
        self._metrics = dict(state["metrics"])
        # Released states may lack these.
        self._next_tree, self._least_loss = state.get("next_tree", 0), state.get("least_loss", math.inf)
        self._waiting = state.get("waiting", no_misses()).copy()
        self._next_alert = state.get("next_alert", _FIRST_ALERT)
        self._leeway, self._leeway_until = state.get("leeway", (_BEHIND, 0))
        self._action_columns = tuple(state.get("action_columns", (0, 0)))
