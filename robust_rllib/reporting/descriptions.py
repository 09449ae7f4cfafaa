"""What was run, in words and as resolved keys, so that a page, a table or a figure can be read without its file."""

import json
import re
import string
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import yaml

from robust_rllib.reporting.results import Outcome, Results, grouped, name_of, scored_by
from robust_rllib.reporting.text import at_most, counted, plain, some
from robust_rllib.spec.algorithms import ALGORITHMS
from robust_rllib.spec.correctors import CORRECTORS
from robust_rllib.spec.grid import Cell, Tuning
from robust_rllib.spec.perturbations import PERTURBATIONS, steps_of
from robust_rllib.spec.secrets import masked
from robust_rllib.spec.settings import Typed, dotted
from robust_rllib.spec.trial import Setting
from robust_rllib.store.plan import Plan

MAX_VALUES = 6  # of one key, and kinds of noise
MAX_VALUE_LENGTH = 60
MAX_LABELS = 40
_TASK_KEYS = {"env", "env_kwargs", "wrappers", "true_reward"}
_METHOD_KEYS = {
    "algorithm",
    "algorithm.type",
    "corrector.type",
    "corrector",
    "trusted.rate",
    "trusted.info",
    "trusted.budget",
}


def _value(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,.12g}"
    if isinstance(value, list | tuple):
        text = f"[{', '.join(map(_value, value))}]"
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return textwrap.shorten(text, MAX_VALUE_LENGTH, placeholder=" …") if " " in text else text


def _either(texts: Iterable[str]) -> str:
    return some(texts, MAX_VALUES, "or")


def _noise_of_a_kind(noises: Sequence[tuple[Typed, Setting]]) -> str:
    """Perturbations of one type, with the values that each key takes among them."""
    kind = noises[0][0].type
    rows = [
        masked(noise.parameters())
        | {"reward_range": setting.reward_range}
        | {"steps": ", then ".join(_noise_of_a_kind([(step, setting)]) for step in steps_of(noise))}
        for noise, setting in noises
    ]
    words, named = "", {"type"}
    template = (PERTURBATIONS[kind].words if kind in PERTURBATIONS else "") or kind
    for text, key, form, _ in string.Formatter().parse(template):
        words += text
        if key:
            named.add(key)
            show = str if key == "steps" else (lambda share: f"{100 * share:.10g}%") if form else _value
            words += _either(show(row[key]) for row in rows)
    changed = dict.fromkeys(key for noise, _ in noises for key in noise.model_dump(exclude_defaults=True))
    others = [f"{key} {_either(_value(row.get(key)) for row in rows)}" for key in changed if key not in named]
    return f"{words} ({'; '.join(others)})" if others else words


def noise_words(settings: Sequence[Setting]) -> str:
    noises = [(setting.perturbation, setting) for setting in settings if setting.perturbation]
    kinds = [_noise_of_a_kind(each) for each in grouped(noises, lambda pair: pair[0].type).values()]
    kinds = list(dict.fromkeys(kinds + [PERTURBATIONS["clean"].words] * (len(noises) < len(settings))))
    return "; or ".join(at_most(MAX_VALUES, kinds, "other kinds"))


def _acronym(setting: Setting) -> str:
    name = setting.algorithm.type
    if setting.is_recommended:
        return "the recommended learner"
    return name.upper() if name in ALGORITHMS else name


def setup_of(results: Results) -> str:
    """What was trained, on what, for how long and under which noise."""
    settings = [outcome.setting for outcome in results.outcomes]
    tasks = list(dict.fromkeys(map(name_of, settings)))
    where = tasks[0] if len(tasks) == 1 else some(setting.env for setting in settings)
    budgets = _either(_value(setting.env_steps) for setting in settings)
    learners = re.sub("^the ", "The ", _either(map(_acronym, settings)))
    setup = plain(f"{learners} on {where} for {budgets} steps. Noise: {noise_words(settings)}.")
    return f"{setup} {tuning_words(results)}".strip()


def tuning_words(results: Results) -> str:
    """In a search's confirmation: which methods were tuned, over how many candidates, and which were not."""
    tunings = [(outcome, tuning) for outcome in results.outcomes if (tuning := outcome.cell.tuning)]
    kinds = {method: {bool(t.candidates) for _, t in own} for method, own in grouped(tunings, _method_of).items()}

    def name(pair: tuple[Outcome, Tuning]) -> str:
        """A method that was tuned in some settings only is named with each."""
        return results.name(pair[0].cell.labels.items()) if len(kinds[_method_of(pair)]) > 1 else _method_of(pair)

    sentences = []
    for method, own in grouped((pair for pair in tunings if pair[1].candidates), name).items():
        counts, tuning = _either(_value(each.candidates) for _, each in own), own[0][1]
        which = f" ({results.name(tuning.values.items())})" if len(own) == 1 else " in each setting"
        candidates = "1 candidate" if counts == "1" else f"{counts} candidates"
        sentences.append(f"{method}{which}, the best of {candidates} by {tuning.objective} on other seeds")
    words = [f"Tuned: {'; '.join(at_most(MAX_VALUES, sentences))}."] if sentences else []
    if fixed := [name(pair) for pair in tunings if not pair[1].candidates]:
        words.append(f"Not tuned: {some(fixed, MAX_VALUES)}.")
    return " ".join(words)


def _method_of(pair: tuple[Outcome, Tuning]) -> str:
    return pair[0].method


def return_words(results: Results) -> str:
    noisy = any(outcome.setting.perturbation for outcome in results.outcomes)
    return f"A trial's return is the {scored_by(results.plan)}{', with no noise added' * noisy}."


def _method_words(setting: Setting, spelt: set[str]) -> str:
    """`spelt` are the parts that the reader has met, which it adds to."""

    def once(name: str, words: str, short: str) -> str:
        met = name in spelt
        spelt.add(name)
        return short if met else words or short

    algorithm, corrector, trusted = setting.algorithm.type, setting.corrector, setting.trusted
    words = once(algorithm, ALGORITHMS[algorithm].words if algorithm in ALGORITHMS else "", _acronym(setting))
    if corrector:
        row = CORRECTORS.get(corrector.type)
        words += f" with {once(corrector.type, row.words if row else '', f'the corrector {corrector.type}')}"
    else:
        words += " with no corrector"
    if trusted and trusted.budget:
        whose = "a person" if setting.asks_a_person else "a simulated checker that knows the true reward"
        what = "whole episodes" if trusted.per == "episode" else "single steps"
        words += f", and up to {counted(trusted.budget, 'check')} of {what} by {whose}"
    elif trusted:
        words += f", given the true reward on {f'{100 * trusted.rate:.10g}%' if trusted.rate else 'some'} of the steps"
    return words


def _methods_words(cells: Sequence[Cell], spelt: set[str]) -> str:
    kinds = grouped((cell.setting for cell in cells), lambda setting: _method_words(setting, set()))
    return "; or ".join(_method_words(settings[0], spelt) for settings in list(kinds.values())[:MAX_LABELS])


def _option_words(results: Results, axis: str, label: str, cells: Sequence[Cell], spelt: set[str]) -> str:
    """What the option sets. A key that it sweeps is left out, since that has a label of its own."""
    own = {".".join(each.path): each.value for each in cells[0].assignments if each.patch == ("axes", axis, label)}
    roots, settings, parts = {key.partition(".")[0] for key in own}, [cell.setting for cell in cells], []
    if axis == results.compare or own.keys() & _METHOD_KEYS:
        parts.append(_methods_words(cells, spelt))
    if roots & _TASK_KEYS:
        parts.append(_either(map(name_of, settings)))
    if "perturbation" in roots:
        parts.append(f"noise: {noise_words(settings)}")
    said = {*_METHOD_KEYS, *cells[0].labels}
    parts += [
        f"{key} {_value(value)}"
        for key, value in own.items()
        if key not in said and key.partition(".")[0] not in (*_TASK_KEYS, "perturbation")
    ]
    return "; ".join(parts)


def legend_of(results: Results) -> list[tuple[str, str]]:
    """Each label with what it stands for, the methods first."""
    cells, axes, spelt = results.plan.cells, results.document.axes, set[str]()
    entries = [] if results.compare in axes else [("Method", _methods_words(cells, spelt))]
    for axis in sorted(axes, key=lambda each: each != results.compare):
        for label, chosen in grouped(cells, lambda cell: str(cell.labels[axis])).items():  # noqa: B023
            entries.append((label, _option_words(results, axis, label, chosen, spelt)))
    entries = [(plain(label), plain(words)) for label, words in entries if words]
    more = len(entries) - MAX_LABELS
    return entries if more < 2 else [*entries[:MAX_LABELS], (f"{more:,} more labels", "see the resolved experiment")]


def resolved_keys(setting: Setting) -> dict[str, Any]:
    """Every key of a trial by its dotted path, defaults included."""
    return dotted(setting.to_dict()) | {"evaluation.deterministic": setting.deterministic_evaluation}


def _cell_keys(plan: Plan, cell: Cell) -> dict[str, Any]:
    """How a user's algorithm is scored, and what the recommended learner was, are known only from the records."""
    records = plan.records_of(cell)
    keys, scored = resolved_keys(cell.setting), {record.deterministic for record in records}
    if cell.setting.is_recommended:
        chosen = [{key: record.setting.get(key) for key in ("algorithm", "normalize")} for record in records]
        keys |= dotted(chosen[0]) if chosen and chosen.count(chosen[0]) == len(chosen) else {}
    if cell.setting.deterministic_evaluation is None and len(scored) == 1:
        keys["evaluation.deterministic"] = scored.pop()
    return keys


def resolved_experiment(plan: Plan) -> str:
    """YAML: the keys that all cells share, then the rest of each cell's."""
    cells = [_cell_keys(plan, cell) for cell in plan.cells]
    shared = {key: value for key, value in cells[0].items() if all(cell.get(key, ...) == value for cell in cells)}
    search = plan.experiment.document.search
    resolved = {
        "name": plan.experiment.name,
        "seeds": list(plan.experiment.seeds),
        **({"search": masked(search.model_dump(mode="json", exclude_none=True))} if search else {}),
        "every_cell": shared,
        "cells": [
            {"labels": dict(cell.labels), "keys": {key: value for key, value in keys.items() if key not in shared}}
            for cell, keys in zip(plan.cells, cells, strict=True)
        ],
    }
    return yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)


def library_versions(*plans: Plan) -> dict[str, Counter[str]]:
    """For each library, how many finished trials ran on each version."""
    versions: dict[str, Counter[str]] = defaultdict(Counter)
    for record in (record for plan in plans for record in plan.records.values()):
        for library, version in record.versions.items():
            versions[plain(library)][plain(version)] += 1
    return versions
