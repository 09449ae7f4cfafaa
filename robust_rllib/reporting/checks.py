"""What a budget of checks showed, and what is still asked of a person, in the words of the terminal and the report."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from robust_rllib.reporting.text import counted, mean_of_estimates, number, plain, with_interval
from robust_rllib.store.plan import Plan
from robust_rllib.store.records import ONLY_MEASURES, Checks, Record, Waiting

MAX_ALARMS, MAX_WAITING, MAX_LEVELS = 5, 10, 3
_COUNTED = "successes per episode"
FINAL_NOTE = (
    "The final policy was played as it is scored, and checks were drawn at random from those episodes. Brackets hold "
    "a 95% interval. Over several seeds it is for the mean of these very policies, and leaves out how seeds differ."
)


def _checks(records: Iterable[Record]) -> list[Checks]:
    return [record.checks for record in records if record.checks]


def final_estimate(records: Sequence[Record]) -> tuple[float, float, float] | None:
    """Of the final policies' mean true return, over the seeds that have an estimate."""
    estimates = [each.estimate for each in _checks(records) if each.estimate]
    return mean_of_estimates(estimates) if estimates else None


def final_count(records: Sequence[Record]) -> int:
    """How many checks that rests on."""
    return sum(each.final_answered for each in _checks(records) if each.estimate)


def _is_rate(records: Iterable[Record]) -> bool:
    answered = [each for each in _checks(records) if each.answered]
    return bool(answered) and all(each.is_rate for each in answered)


def final_name(records: Iterable[Record]) -> str:
    records = list(records)
    if any(each.is_count for each in _checks(records)):
        return _COUNTED
    return "success rate" if _is_rate(records) else "true return"


def final_figures(records: Sequence[Record], among: Iterable[Record] = ()) -> str:
    """Such as `92% [75%, 98%]`. It is a rate only if that suits those that it is shown `among` too.

    The interval says nothing of how seeds differ, so their range is given too if it reaches beyond that.
    """
    if not (estimate := final_estimate(records)):
        return "-"
    is_rate, (_, low, high) = _is_rate([*records, *among]), estimate
    text = "{:.0%} [{:.0%}, {:.0%}]".format(*estimate) if is_rate else with_interval(*estimate)
    values = sorted(value for record in records if (value := record.final_true_return) is not None)
    remarks = [f"{len(values)} of {len(records)} seeds"] * (len(values) < len(records))
    if values[0] < low or values[-1] > high:
        ends = (f"{each:.0%}" if is_rate else number(each) for each in (values[0], values[-1]))
        remarks.append(f"seeds range from {' to '.join(ends)}")
    return f"{text} ({'; '.join(remarks)})" if remarks else text


def final_words(records: Sequence[Record]) -> str:
    """Such as `a success rate of 92% [75%, 98%], from 25 checks`. Empty without a budget."""
    if not (checks := _checks(records)):
        return ""
    unanswered = sum(each.final_open for each in checks)
    still_open = f"{counted(unanswered, 'question')} about it {'is' if unanswered == 1 else 'are'} still open"
    if not final_estimate(records):
        return f"no estimate yet, since {still_open}" if unanswered else "no estimate, since too few checks were made"
    name, figures = final_name(records), final_figures(records)
    value = f"{figures} {name}" if name == _COUNTED else f"a {name} of {figures}"
    words = f"{value}, from {counted(final_count(records), 'check')}"
    return f"{words}; {still_open}" if unanswered else words


def final_sentence(records: Sequence[Record]) -> str:
    """Empty without a budget."""
    subject = "The final policy has" if len(records) == 1 else "The final policies have"
    return f"{subject} {words}." if (words := final_words(records)) else ""


def _levels(levels: Iterable[str]) -> str:
    """The first few different ones."""
    levels = list(dict.fromkeys(levels))
    return ", or ".join(levels[:MAX_LEVELS] + ["other amounts"] * (len(levels) > MAX_LEVELS))


def checks_found(records: Sequence[Record]) -> str:
    """Sentences for the diagnosis. Empty without a budget."""
    if not (checks := _checks(records)):
        return ""
    answered, overpaid = sum(each.answered for each in checks), sum(each.overpaid for each in checks)
    differing = sum(record.trusted.differing for record in records if record.trusted)
    if not answered:
        found = "No check has been answered"
    elif not differing and any(each.subgoals or each.undecided for each in checks):
        found = f"None of the {counted(answered, 'checked reading')} was shown to be wrong"
    elif not differing:
        found = f"The reading was right in all {counted(answered, 'check')}"
    else:
        found = (
            f"{differing / answered:.0%} of the checked readings were wrong ({differing:,} of {answered:,}): "
            f"{overpaid:,} too high and {differing - overpaid:,} too low"
        )
    sentences = [found]
    if endings := sum(each.overpaid_endings for each in checks):
        sentences.append(f"An episode ended on {endings:,} of those that were too high")
    if subgoals := _levels(level for each in checks for level in each.subgoals):
        sentences.append(
            f"A failure can earn {subgoals}, so a yes or no does not check that pay. Type true returns to do so"
        )
    if undecided := _levels(level for each in checks for level in each.undecided):
        sentences.append(f"Nobody has said whether a failure can earn {undecided}, so that pay stands")
    if not any(each.corrects for each in checks):
        return ". ".join([*sentences, f"{ONLY_MEASURES}."])
    if differing:
        sentences.append("Checks go where errors are likely, so that is not how often the readings are wrong")
    if corrected := sum(each.corrected for each in checks):
        seeds = f", in {corrected} of {len(checks)} seeds" if corrected < len(checks) else ""
        sentences.append(f"The answers corrected the rewards that training learnt from{seeds}")
    elif answered:
        sentences.append("The answers had changed no reward by the end of training")
        if differing and any(each.is_rate or each.is_count for each in checks):
            sentences.append("A yes or no can only take back a bonus. To correct a smooth reward, type its true values")
        elif differing:
            sentences.append(
                "So few answers cannot correct noise or drift. If the corrector leaves those, give a random sample of "
                "true rewards with trusted.info or trusted.rate"
            )
    if ceased := sum(each.first_alarm is not None and not each.alarm for each in checks):
        seeds = f" in {ceased} of {len(checks)} seeds" if len(checks) > 1 else ""
        sentences.append(f"The alarm sounded during training{seeds}, and the latest checks no longer raise it")
    return f"{'. '.join(sentences)}."


def alarms(named: Iterable[tuple[str, Record]]) -> list[str]:
    """A line for each of these trials whose alarm stands, with what to do about it."""
    sounding = {record.id: (name, record.checks) for name, record in named if record.checks and record.checks.alarm}
    lines = [
        plain(f"ALARM for {name} ({key[:8]}): {checks.alarm}" + ("" if checks.corrects else f" {ONLY_MEASURES}."))
        for key, (name, checks) in list(sounding.items())[:MAX_ALARMS]
    ]
    more = len(sounding) - MAX_ALARMS
    return lines + [f"ALARM for {counted(more, 'more trial')}. The report's trials.csv has them all."] * (more > 0)


def alarms_of(plan: Plan) -> list[str]:
    return alarms((trial.name, plan.records[trial.id]) for trial in plan.trials if trial.id in plan.records)


def command_for(plan: Plan, verb: str, *options: str, seeds: int | None = None) -> str:
    """The whole command, for the same trials in the same store, or for another number of `seeds`."""
    files, experiment = plan.store.files, plan.experiment
    is_below = files.folder and files.folder.is_relative_to(Path.cwd())
    storage = os.path.relpath(files.path()) if is_below else files.address()
    arguments = experiment.arguments if seeds is None else experiment.arguments_with_seeds(seeds)
    return " ".join(["robust-rllib", verb, arguments, *options, "--storage", shlex.quote(storage)])


def redo_words(plan: Plan) -> str:
    """A dict may hold a notebook's parts, which no command can train."""
    if plan.experiment.source.is_file:
        return command_for(plan, "run", "--redo outdated")
    return 'call run with the same arguments and redo="outdated"'


def waiting_words(waiting: Waiting) -> str:
    answers = counted(len(waiting.questions), "answer")
    if waiting.is_final:
        return f"is trained, and waits for {answers} about its final policy"
    return f"waits at step {waiting.env_steps:,} for {answers}"


def question_notes(plan: Plan, waiting: Mapping[str, Waiting]) -> list[str]:
    """What waits for what, and the command with which a person answers."""
    if not plan.open_questions:
        return []
    notes = [plain(f"{trial.title} {waiting_words(waiting[trial.id])}.") for trial in plan.by_seed(set(waiting))]
    if (more := len(notes) - MAX_WAITING) > 0:
        notes[MAX_WAITING:] = [f"Other trials that wait: {more:,}."]
    count = sum(plan.open_questions.values())
    notes.append(
        f"{counted(count, 'question')} {'is' if count == 1 else 'are'} open. To answer: {command_for(plan, 'review')}"
    )
    if waiting:
        return [*notes, "Then repeat your `robust-rllib run` command, which carries on from there."]
    finished = _checks(plan.records[key] for key in plan.open_questions if key in plan.records)
    if any(each.final_open for each in finished):
        notes.append("Once they are answered, `run` and `report` give the final policy's true return with no training.")
    if any(each.corrects and each.unanswered_in_training for each in finished):
        notes.append(
            "Training has ended without some of those answers. To train again with them once they are given: "
            + redo_words(plan)
        )
    return notes
