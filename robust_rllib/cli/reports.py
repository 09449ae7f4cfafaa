"""The command that writes a report."""

from robust_rllib.cli.app import DEFAULT_STORAGE, ExperimentName, Only, Seeds, Sets, Storage, app, console


@app.command()
def report(
    experiment: ExperimentName,
    storage: Storage = DEFAULT_STORAGE,
    seeds: Seeds = None,
    only: Only = None,
    sets: Sets = None,
) -> None:
    """Write tables and figures of the finished trials to STORAGE/reports/NAME/."""
    from robust_rllib.report.writer import write_report
    from robust_rllib.spec.experiment import load_experiment
    from robust_rllib.store.plan import Plan
    from robust_rllib.store.store import Store

    loaded = load_experiment(experiment, seeds=seeds, only=only or (), sets=sets or ())
    page, contents = write_report(Plan(loaded, Store(storage)))
    for finding in contents.findings:
        console.print(finding.verdict, style="bold")
        for detail in finding.details:
            console.print(f"  {detail}")
    for line in (contents.setup, *contents.best_trials):
        console.print(line)
    for caveat in contents.caveats:
        console.print(f"Note: {caveat}")
    console.print(f"Report: {page}")
