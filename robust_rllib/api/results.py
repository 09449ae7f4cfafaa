"""Reading an experiment's results from the store."""

import os
import warnings
from collections.abc import Sequence

from robust_rllib.api.console import without_secrets
from robust_rllib.reporting.caveats import require_results
from robust_rllib.reporting.dataframes import ResultFrames, doubts_about
from robust_rllib.spec.experiment import ExperimentLike
from robust_rllib.store.experiments import find_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store


@without_secrets()
def load_results(
    experiment: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> ResultFrames:
    """Loads an experiment's finished trials as pandas DataFrames. It needs neither Ray nor the environments.

    It warns of damaged trials, which it leaves out, and of marks that put a return in doubt.

    Args:
        experiment: The path of an experiment file, the name of a bundled one, or a dict with a file's keys. It may
            also be the name of a study in the store.
        storage: The folder or `s3://` address that the experiment was run with.
        seeds: The number of seeds, as `--seeds` gives it. By default it is the file's.
        only: Choices of cells, as `--only` takes them, such as `"method=DRC"`.
        sets: Changes to the file, as `--set` takes them, such as `"env_steps=4000"`.

    Returns:
        The results. Their `trials` has a row for each trial, and their `curves()` a row for each iteration.

    Raises:
        InputError: If the experiment is not valid, or the store holds no finished trial of it.

    Example:
        After `robust-rllib run quickstart`:

        >>> from robust_rllib import load_results
        >>> results = load_results("quickstart")  # doctest: +SKIP
        >>> results.trials.groupby("method")["return"].agg(["mean", "sem"])  # doctest: +SKIP
        >>> results.curves("clean_return", "reward_error")  # doctest: +SKIP
    """
    store = Store(os.fspath(storage))
    plan = Plan(find_experiment(experiment, store, seeds, only, sets), store)
    require_results(plan)
    for doubt in doubts_about(plan):
        warnings.warn(doubt, stacklevel=3)
    return ResultFrames(plan)
