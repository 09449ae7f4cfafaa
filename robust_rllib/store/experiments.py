"""Finding the experiment that a command or a function is to read the results of."""

from collections.abc import Sequence

from robust_rllib.spec.experiment import Experiment, ExperimentLike, load_experiment
from robust_rllib.store.store import Store


def find_experiment(
    experiment: ExperimentLike, store: Store, seeds: int | None, only: Sequence[str], sets: Sequence[str]
) -> Experiment:
    return load_experiment(experiment, seeds=seeds, only=only, sets=sets)
