"""What is said of a study's finished trials that its experiment does not cover."""

import json
from typing import Any

from robust_rllib.reporting.text import counted, plain, some
from robust_rllib.spec.trial import describe
from robust_rllib.store.earlier import Earlier, earlier_results
from robust_rllib.store.files import DamagedFile
from robust_rllib.store.plan import Plan


def _value(value: Any) -> str:
    return "not set" if value is ... else f"{value if isinstance(value, str) else json.dumps(value):.60}"


def _note(cells: list[Earlier]) -> list[str]:
    if not (count := sum(each.count for each in cells)):
        return []
    names = some(filter(None, (describe(each.labels) for each in cells))) if any(e.labels for e in cells) else ""
    changes = [
        f"{key} was {_value(then)} and is now {_value(now)}"
        for each in cells
        for key, (then, now) in each.changes.items()
    ]
    why = f"their keys differ from today's: {some(changes)}" if changes else "no cell has their keys today"
    return [
        plain(
            f"Left out: {counted(count, 'earlier result')} of this study{f' ({names})' * bool(names)}, since {why}. "
            "They stay in the store. To get them back, restore those keys in the experiment, or give the --set that "
            "they were run with."
        )
    ]


class LeftOut:
    """Each list has one note at most."""

    def __init__(self, plan: Plan) -> None:
        try:
            self._cells, self._damage = earlier_results(plan), []
        except DamagedFile as error:
            self._cells, self._damage = [], [f"{error} So the study may have trials that these options do not cover."]

    @property
    def missed(self) -> list[str]:
        """Those whose cell has changed, until it has been trained again."""
        return _note([each for each in self._cells if each.is_missed])

    @property
    def superseded(self) -> list[str]:
        """Those that were given up, which only a report's provenance mentions."""
        return _note([each for each in self._cells if not (each.is_missed or each.is_in_the_file)])

    @property
    def by_options(self) -> list[str]:
        if not (count := sum(each.count for each in self._cells if each.is_in_the_file)):
            return self._damage
        return [
            f"The store holds {counted(count, 'finished trial')} of this study that the file and these options do not "
            "cover. To include them, give the --seeds, --only and --set that they were run with."
        ]
