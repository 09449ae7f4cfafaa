"""What a reader must know before trusting a report's numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from robust_rllib.errors import InputError
from robust_rllib.reporting.checks import question_notes, redo_words
from robust_rllib.reporting.descriptions import library_versions
from robust_rllib.reporting.learners import shared_source_notes
from robust_rllib.reporting.left_out import LeftOut
from robust_rllib.reporting.results import ESTIMATED, Outcome, Results, grouped, task_of, why_unfinished
from robust_rllib.reporting.text import MAX_NAMED, at_most, counted, listed, plain, some
from robust_rllib.spec.trial import UNLIMITED_EPISODE_STEPS
from robust_rllib.spec.user_code import subject, user_modules
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import MOST_MISSING, OUTDATED, SEARCHED, TRUSTED, UNANSWERED, outdated_note

MAX_DAMAGED = MAX_NOTES = 10
_LOST = ("failed", "damaged")


def damage(messages: list[str]) -> list[str]:
    more = len(messages) - MAX_DAMAGED
    return [*map(plain, messages[:MAX_DAMAGED]), *([f"More damaged files: {more:,}."] if more > 0 else [])]


def require_results(plan: Plan) -> None:
    baselines = (trial.id for cell in plan.baselines for trial in cell.trials(plan.fresh_seeds))
    if plan.records or plan.store.records(baselines)[0]:
        return
    left_out = LeftOut(plan)
    problems = [*damage(list(plan.damaged.values())), *(left_out.missed or left_out.superseded), *left_out.by_options]
    problems += question_notes(plan, plan.waiting)
    if plan.failures:
        problems.append(f"Failed trials: {len(plan.failures):,}. `robust-rllib plan` shows why.")
    remedy = " ".join(problems) or "Run it first, or give the --storage that it was run with."
    raise InputError(f"{plan.store.files.path()} holds no finished trial of '{plan.experiment.name}'. {remedy}")


def outdated_notes(plan: Plan) -> list[str]:
    counts = Counter(reason for reasons in plan.outdated.values() for reason in reasons)
    trials = counted(len(plan.records), "finished trial")
    notes = [f"{count:,} of {trials} {plain(outdated_note(why))}." for why, count in counts.most_common(MAX_NOTES)]
    if notes:
        notes.append(f"To train outdated trials again: {redo_words(plan)}")
    if plan.absent_modules and plan.records:
        absent = plain(some(map(subject, plan.absent_modules)))
        verb, pronoun = ("is", "it as it was") if len(plan.absent_modules) == 1 else ("are", "them as they were")
        notes.append(f"T{absent[1:]} {verb} not here, so results are compared with {pronoun} last seen.")
    current = (record for record in plan.records.values() if record.id not in plan.outdated)
    if unwatched := sum(not each.origin.watched and bool(user_modules(each.setting)) for each in current):
        notes.append(
            f"{unwatched:,} of {trials} came from a release that noted your code, but not the data files and packages "
            "that it used. If one of those has changed since, train them again with --redo all."
        )
    return notes + LeftOut(plan).missed


def few_evaluations(plan: Plan) -> list[str]:
    wanted = plan.experiment.document.report.last_evaluations
    short = sum(len(plan.evaluations_of(record)) < wanted for record in plan.records.values())
    note = (
        f"{short:,} of {counted(len(plan.records), 'finished trial')} had fewer than {wanted:,} evaluations to "
        "average. There is at most one an iteration, one with too many missing rewards is left out, and a damaged "
        "curve leaves only the final one."
    )
    return [note] if short else []


def trial_notes(plan: Plan) -> list[str]:
    counts = Counter(note for record in plan.records.values() for note in record.notes)
    trials = counted(len(plan.records), "finished trial")
    notes = [f"{count:,} of {trials} {plain(note)}." for note, count in counts.most_common(MAX_NOTES)]
    notes += ["The trials' records have more notes."] if len(counts) > MAX_NOTES else []
    return [*outdated_notes(plan), *few_evaluations(plan), *notes, *shared_source_notes(plan)]


def marked(outcomes: Iterable[Outcome]) -> str:
    """Such as "Outdated: 3 trials of A and B." Empty if none of their trials has a mark or was lost."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    starts: dict[str, None] = {}
    for outcome in outcomes:
        for start in filter(None, (record.origin.start for record in outcome.records)):
            trusted = f" and {counted(start.trusted, 'trusted reward')}" * bool(start.trusted)
            starts[f"{start.env_steps:,} steps{trusted} for {outcome.method}"] = None
        lost = {why: outcome.unfinished[why] for why in _LOST if outcome.unfinished[why]}
        for mark, count in (lost | outcome.marks).items():
            counts[mark][outcome.method] += count
    return " ".join(
        f"Trusted rewards in all: {some([f'{count:,} for {method}' for method, count in methods.items()])}."
        if mark == TRUSTED
        else f"{mark.capitalize()}: {counted(methods.total(), 'trial')} of {some(methods)}."
        for mark, methods in counts.items()
    ) + (f" Used before the start: {some(starts, MAX_NOTES)}." if starts else "")


def provisos(outcomes: list[Outcome]) -> str:
    """Why a choice among these may not stand, as in "2 trials failed and 1 trial is outdated"."""
    failed, damaged = (sum(outcome.unfinished[why] for outcome in outcomes) for why in _LOST)
    outdated = sum(outcome.marks[OUTDATED] for outcome in outcomes)
    clauses = [f"{counted(failed, 'trial')} failed"] * bool(failed)
    unanswered = sum(outcome.marks[UNANSWERED] + outcome.unfinished["waiting"] for outcome in outcomes)
    for count, state in ((damaged, "damaged"), (outdated, "outdated"), (unanswered, UNANSWERED)):
        clauses += [f"{counted(count, 'trial')} {'is' if count == 1 else 'are'} {state}"] * bool(count)
    for clause, chosen in {
        "{} ran on seeds that a search chose by": [each for each in outcomes if each.marks[SEARCHED]],
        "the seeds of {} were normalised differently": [each for each in outcomes if each.mixes_normalisation],
        "too many rewards are missing to rank {}": [each for each in outcomes if _too_incomplete(each)],
        "the trusted rewards of {} were not tested for being a random sample": [
            each for each in outcomes if each.basis.by_checks and any(r.has_untested_estimate for r in each.records)
        ],
        "trusted rewards contradict returns of {} that they cannot rank": [
            each for each in outcomes if each.basis.obstacle
        ],
    }.items():
        clauses += [clause.format(some(each.method for each in chosen))] if chosen else []
    doubts = dict.fromkeys(doubt for each in outcomes if each.cell.tuning for doubt in each.cell.tuning.doubts)
    clauses += at_most(MAX_NAMED, list(doubts), "other searches are in doubt")
    return listed(clauses) if clauses else ""


def _too_incomplete(outcome: Outcome) -> bool:
    return bool(outcome.records and not (outcome.rankable or outcome.basis.obstacle))


def _contradiction(chosen: list[Outcome], among: list[Outcome]) -> str:
    tasks = some(task_of(outcome.setting) for outcome in chosen)
    return "Trusted rewards contradict some of the readings" + f" on {tasks}" * (len(chosen) < len(among))


def why_unranked(outcomes: list[Outcome]) -> list[str]:
    """With what would settle it. Empty if all that have finished trials can be ranked."""
    obstacles = grouped((outcome for outcome in outcomes if outcome.basis.obstacle), lambda each: each.basis.obstacle)
    notes = [
        f"{_contradiction(chosen, outcomes)}, but cannot rank the trials, since {obstacle}."
        for obstacle, chosen in obstacles.items()
    ]
    missing = (
        f"A return is not ranked if over {MOST_MISSING:.0%} of its rewards were missing. To settle it, give evaluation "
        "its rewards through true_reward or evaluation.env_kwargs."
    )
    return notes + [missing] * any(map(_too_incomplete, outcomes))


def basis_notes(outcomes: list[Outcome]) -> list[str]:
    """Wherever returns are not what is ranked."""
    meanings = {
        False: f"{ESTIMATED}. That is of the training episodes in the last fifth of training",
        True: "final true return. That is the true return of the final policy, as the checks estimate it",
    }
    kinds = grouped((outcome for outcome in outcomes if outcome.basis.by_checks), lambda each: each.basis.has_budget)
    by_checks = [
        f"{_contradiction(chosen, outcomes)}, so trials are ranked by their {meanings[has_budget]}."
        for has_budget, chosen in kinds.items()
    ]
    return [*by_checks, *why_unranked(outcomes)]


def caveats_of(results: Results) -> list[str]:
    plan = results.plan
    return [
        *_progress(results),
        *question_notes(plan, plan.waiting),
        *damage(list(plan.damaged.values())),
        *LeftOut(plan).by_options,
        *_unlike_conditions(results),
        *trial_notes(plan),
        *_unlike_seeds(results),
    ]


def _unlike_seeds(results: Results) -> list[str]:
    notes = []
    if mixed := sum(outcome.mixes_normalisation for outcome in results.outcomes):
        notes.append(
            f"Seeds differ in what was normalised, in {counted(mixed, 'cell')}. "
            "To train them alike, run with --redo all."
        )
    limits = ({record.max_steps == UNLIMITED_EPISODE_STEPS for record in each.records} for each in results.outcomes)
    if mixed := sum(len(each) > 1 for each in limits):
        notes.append(
            "Seeds from an earlier release, which cut an episode at 10,000 steps, are averaged with later ones in "
            f"{counted(mixed, 'cell')}."
        )
    return notes


def _progress(results: Results) -> list[str]:
    plan, notes = results.plan, []
    unfinished = Counter(why_unfinished(plan, each) for each in plan.ids - plan.records.keys() - plan.stopped)
    if unfinished:
        reasons = listed([f"{count:,} {why}" for why, count in sorted(unfinished.items())])
        notes.append(f"{len(plan.records):,} of {len(plan.ids):,} trials are finished: {reasons}.")
    if plan.failures:
        notes.append("Means cover finished trials only, which flatters a method whose bad seeds fail.")
    if single := sum(len(outcome.records) == 1 for outcome in results.outcomes):
        notes.append(f"There is a single seed in {counted(single, 'cell')}, which shows nothing of how seeds differ.")
    if shared := len(plan.trials) - len(plan.ids):
        cells = shared // len(results.experiment.seeds)
        notes.append(f"Cells that resolve to the same setting show the same trials: {counted(cells, 'repeat')}.")
    if mixed := [name for name, versions in library_versions(plan).items() if len(versions) > 1]:
        notes.append(f"The trials ran on different versions of {plain(listed(mixed))}.")
    return notes


def _unlike_conditions(results: Results) -> list[str]:
    differences: dict[str, Callable[[Outcome], set[object]]] = {
        "Methods that are compared run on different tasks, so their returns may be on different scales.": (
            lambda outcome: {task_of(outcome.setting)}
        ),
        "Methods that are compared differ in the trusted rewards that they were given.": lambda outcome: {
            outcome.setting.trusted
        },
        "Methods that are compared train for different numbers of steps.": lambda outcome: {outcome.setting.env_steps},
        "Methods that are compared differ in the trial that they start from, whose training the curves leave out.": (
            lambda outcome: {record.origin.start and record.origin.start.id for record in outcome.records}
        ),
        "Some methods are scored on their stochastic policy, and others on their deterministic one.": (
            lambda outcome: {record.deterministic for record in outcome.records}
        ),
    }
    return [
        note
        for note, aspects in differences.items()
        if any(len(set().union(*map(aspects, row))) > 1 for row in results.conditions.values())
    ]
