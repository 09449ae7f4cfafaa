"""Writing an experiment's report, and handing its tables and figures to Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
from rich.console import Console

from robust_rllib.api.console import Shown, without_secrets
from robust_rllib.reporting.figures.plotting import Chart
from robust_rllib.reporting.writer import Report, write_report
from robust_rllib.spec.experiment import ExperimentLike
from robust_rllib.store.experiments import find_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store


@dataclass(frozen=True)
class Figure:
    """One of a report's figures. A notebook shows it as a picture."""

    caption: str
    png: bytes = field(repr=False)
    pdf: bytes = field(repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


class WrittenReport(Shown):
    """What `report` returns. It prints as the verdict, as `robust-rllib report` does.

    Attributes:
        page: Where the report's page is.
        tables: Each table as the page shows it, by the name of its file. Its caption is in `attrs["caption"]`.
        data: The same tables with numbers at full precision, as in their CSV files.
        figures: Each figure, by the name of its file.
    """

    def __init__(self, page: str, contents: Report) -> None:
        self.page, self._contents = page, contents
        self.tables = {each.name: pd.DataFrame(each.rows, columns=each.header, dtype=str) for each in contents.tables}
        for each in contents.tables:
            self.tables[each.name].attrs["caption"] = each.caption
        self.data = {each.name: pd.DataFrame(each.data) for each in contents.tables}
        charts = (item for items in contents.sections.values() for item in items if isinstance(item, Chart))
        self.figures = {each.name: Figure(f"{each.caption} {each.footnote}", each.png, each.pdf) for each in charts}

    def show(self, console: Console) -> None:
        contents = self._contents
        for alarm in contents.alarms:
            console.print(alarm, style="bold red")
        for finding in contents.findings:
            console.print(finding.verdict, style="bold")
            for detail in finding.details:
                console.print(f"  {detail}")
        for line in (contents.setup, *contents.learners, *contents.best_trials):
            console.print(line)
        for caveat in contents.caveats:
            console.print(f"Note: {caveat}")
        console.print(f"Report: {self.page}")


@without_secrets()
def report(
    experiment: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> WrittenReport:
    """Writes the tables and figures of the finished trials to `reports/NAME/` in the store. It needs no Ray.

    Args:
        experiment: The path of an experiment file, the name of a bundled one, or a dict with a file's keys. It may
            also be the name of a study in the store.
        storage: The folder or `s3://` address where the results are kept.
        seeds: The number of seeds, in place of the experiment's.
        only: Choices of cells, as `--only` takes them, such as `"method=DRC"`.
        sets: Changes to the experiment, as `--set` takes them, such as `"env_steps=4000"`.

    Returns:
        The report. It prints as the verdict, and has the path `page` and the dicts `tables`, `data` and `figures`.

    Raises:
        InputError: If the experiment is not valid, or the store holds no finished trial of it.

    Example:
        After `run("quickstart")`:

        >>> from robust_rllib import report
        >>> written = report("quickstart")  # doctest: +SKIP
        >>> written.tables["returns"]  # doctest: +SKIP
        >>> written.figures["learning-curves"]  # doctest: +SKIP
    """
    store = Store(os.fspath(storage))
    return WrittenReport(*write_report(Plan(find_experiment(experiment, store, seeds, only, sets), store)))
