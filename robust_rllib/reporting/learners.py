"""What the recommended learner was, and what a trial had from the one that it started from."""

from collections.abc import Iterable

from robust_rllib.reporting.results import grouped, name_of
from robust_rllib.reporting.text import counted, plain, some
from robust_rllib.spec.choice import Choice
from robust_rllib.spec.trial import Setting
from robust_rllib.store.plan import Plan

MAX_CHOICES = 20


def choice_texts(choices: Iterable[tuple[Setting, Choice]]) -> list[str]:
    """For each distinct choice: a sentence, and under it the lines to paste."""
    distinct = grouped(choices, lambda pair: tuple(pair[1].lines))
    texts = []
    for lines, pairs in list(distinct.items())[:MAX_CHOICES]:
        tasks = some(name_of(setting) for setting, _ in pairs)
        budgets = some((f"{setting.env_steps:,}" for setting, _ in pairs), joint="or")
        sentence = (
            f"This is the recommended learner for {budgets} steps of {tasks}. To edit it, paste it into the file:"
        )
        texts.append("\n  ".join([sentence, *map(plain, lines)]))
    if len(distinct) > MAX_CHOICES:
        texts.append(f"There are {len(distinct) - MAX_CHOICES:,} more choices. Narrow the experiment with --only.")
    return texts


def recorded_choices(plan: Plan) -> list[str]:
    """As the finished trials were trained, which today's rule may no longer do."""
    records = ((cell, record) for cell in plan.cells if cell.setting.is_recommended for record in plan.records_of(cell))
    return choice_texts((cell.setting, record.origin.choice) for cell, record in records if record.origin.choice)


def shared_source_notes(plan: Plan) -> list[str]:
    sources = ((cell.setting.start_from, plan.records_of(cell)) for cell in plan.cells if cell.setting.start_from)
    shared = [source[:8] for source, records in sources if len(records) > 1]
    if not shared:
        return []
    return [
        f"In {counted(len(shared), 'cell')}, every seed started from the same trial ({some(shared)}). So errors and "
        "intervals leave out how that trial's own seeds differ, and a verdict holds for that start only."
    ]
