"""What a reader must know before trusting a report's numbers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from robust_rllib.report.provenance import library_versions
from robust_rllib.report.results import Outcome, Results, task_of, why_unfinished
from robust_rllib.report.text import counted, listed, plain, some
from robust_rllib.spec.trial import UNLIMITED_EPISODE_STEPS
from robust_rllib.spec.user_code import subject
from robust_rllib.store.format import DamagedFile
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import TRUSTED, outdated_note

MAX_DAMAGED = MAX_NOTES = 10


def coverage(plan: Plan) -> list[str]:
    """Whether the study has finished trials that this plan leaves out."""
    try:
        enrolled = {member.id for member in plan.store.members(plan.experiment.name)}
    except DamagedFile as error:
        return [f"{error} So the study may have trials that these options do not cover."]
    outside = len((enrolled & plan.store.finished_ids()) - plan.ids)
    if not outside:
        return []
    return [
        f"The store holds {counted(outside, 'finished trial')} of this study that the file and these options do not "
        "cover. To include them, give the --seeds, --only and --set that they were run with."
    ]


def damage(messages: list[str]) -> list[str]:
    more = len(messages) - MAX_DAMAGED
    return [*map(plain, messages[:MAX_DAMAGED]), *([f"More damaged files: {more:,}."] if more > 0 else [])]


def outdated_notes(plan: Plan) -> list[str]:
    counts = Counter(reason for reasons in plan.outdated.values() for reason in reasons)
    trials = counted(len(plan.records), "finished trial")
    notes = [f"{count:,} of {trials} {plain(outdated_note(why))}." for why, count in counts.most_common(MAX_NOTES)]
    if notes:
        notes.append(f"To train outdated trials again: robust-rllib run {plan.experiment.arguments} --redo outdated")
    if plan.absent_modules and plan.records:
        absent = plain(listed(list(map(subject, plan.absent_modules))))
        notes.append(f"T{absent[1:]} is not here, so results are compared with it as it was last seen.")
    return notes


def few_evaluations(plan: Plan) -> list[str]:
    wanted = plan.experiment.document.report.last_evaluations
    short = sum(len(plan.evaluations_of(record)) < wanted for record in plan.records.values())
    note = (
        f"{short:,} of {counted(len(plan.records), 'finished trial')} had fewer than {wanted:,} evaluations to "
        "average. There is at most one an iteration, and a damaged curve leaves only the final one."
    )
    return [note] if short else []


def trial_notes(plan: Plan) -> list[str]:
    counts = Counter(note for record in plan.records.values() for note in record.notes)
    trials = counted(len(plan.records), "finished trial")
    notes = [f"{count:,} of {trials} {plain(note)}." for note, count in counts.most_common(MAX_NOTES)]
    notes += ["The trials' records have more notes."] if len(counts) > MAX_NOTES else []
    return [*outdated_notes(plan), *few_evaluations(plan), *notes]


def marked(outcomes: Iterable[Outcome]) -> str:
    """Such as "Outdated: 3 trials of A and B." Empty if none of their trials has a mark."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        for mark, count in outcome.marks.items():
            counts[mark][outcome.method] += count
    return " ".join(
        f"Trusted rewards in all: {some([f'{count:,} for {method}' for method, count in methods.items()])}."
        if mark == TRUSTED
        else f"{mark.capitalize()}: {counted(methods.total(), 'trial')} of {some(list(methods))}."
        for mark, methods in counts.items()
    )


def caveats_of(results: Results) -> list[str]:
    plan = results.plan
    return [
        *_progress(results),
        *damage(list(plan.damaged.values())),
        *coverage(plan),
        *_unlike_conditions(results),
        *trial_notes(plan),
        *_unlike_seeds(results),
    ]


def _unlike_seeds(results: Results) -> list[str]:
    differences = {
        "Seeds differ in what was normalised, in {}. Set `normalize` to true or false.": (
            lambda record: tuple(record.normalized)
        ),
        "Seeds from an earlier release, which cut an episode at 10,000 steps, are averaged with later ones in {}.": (
            lambda record: record.max_steps == UNLIMITED_EPISODE_STEPS
        ),
    }
    counts = {
        note: sum(len(set(map(aspect, outcome.records))) > 1 for outcome in results.outcomes)
        for note, aspect in differences.items()
    }
    return [note.format(counted(count, "cell")) for note, count in counts.items() if count]


def _progress(results: Results) -> list[str]:
    plan, notes = results.plan, []
    unfinished = Counter(why_unfinished(plan, each) for each in plan.ids - plan.records.keys() - plan.stopped)
    if unfinished:
        reasons = listed([f"{count:,} {why}" for why, count in sorted(unfinished.items())])
        notes.append(f"{len(plan.records):,} of {len(plan.ids):,} trials are finished: {reasons}.")
    if plan.failures:
        notes.append("Means cover finished trials only, which flatters a method whose bad seeds fail.")
    if single := sum(len(outcome.records) == 1 for outcome in results.outcomes):
        notes.append(f"A single seed gives no standard error or interval: {counted(single, 'cell')}.")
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
        "Some methods are scored on their stochastic policy, and others on their deterministic one.": (
            lambda outcome: {record.scored_deterministically for record in outcome.records}
        ),
    }
    return [
        note
        for note, aspects in differences.items()
        if any(len(set().union(*map(aspects, row))) > 1 for row in results.conditions.values())
    ]
