"""Training an experiment."""

import os
import signal
import threading
import warnings
from collections.abc import Sequence
from typing import Literal

from robust_rllib.api.checking import print_check
from robust_rllib.api.console import new_console, without_secrets
from robust_rllib.api.mirroring import choose_server, chosen_uri
from robust_rllib.errors import InputError, suggest
from robust_rllib.reporting.dataframes import ResultFrames
from robust_rllib.runner import process_state
from robust_rllib.runner.cluster import chosen_address, is_local, refuse_temporary_paths
from robust_rllib.runner.environment_check import cells_to_train, settled_in
from robust_rllib.runner.preflight import preflight
from robust_rllib.runner.python_warnings import WarningFilter
from robust_rllib.runner.shards import Shard, refuse_optuna
from robust_rllib.runner.study import RunCommand
from robust_rllib.runner.tables import print_warning
from robust_rllib.spec.experiment import ExperimentLike
from robust_rllib.store.experiments import keep_experiment, trusted_experiment
from robust_rllib.store.redo import Scope
from robust_rllib.store.store import Store

#: What the KeyboardInterrupt says once the running trials have been saved.
SAVED = "The running trials were saved. The same call carries on from there."
_one_at_a_time = threading.Lock()  # a process has one Ray


@without_secrets()
def run(
    experiment: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
    tracking_uri: str | None = None,
    address: str | None = None,
    redo: Literal["outdated", "all"] | None = None,
    shard: str | tuple[int, int] | None = None,
) -> ResultFrames:
    """Trains the trials that the store lacks, each from its last checkpoint, and writes the report.

    It prints its progress and a table of the results, as `robust-rllib run` does. If you have called `ray.init`, it
    uses that Ray and leaves it running. Calls from several threads take turns.

    A dict's classes and environments may come from a notebook or a script. Define them at the top level. The workers
    get a copy of each, with the functions and global values that it uses, up to 1 GB. After you have run its cell
    again, make the dict again too. The command line can report on such a study by its name, but cannot train it.

    Args:
        experiment: The path of an experiment file, the name of a bundled one, or a dict with a file's keys. In a dict,
            a `type` may be the class itself.
        storage: The folder or `s3://` address where the results are kept.
        seeds: The number of seeds, in place of the experiment's.
        only: Choices of cells, as `--only` takes them, such as `"method=DRC"`.
        sets: Changes to the experiment, as `--set` takes them, such as `"env_steps=4000"`.
        tracking_uri: Of MLflow. By default it is `MLFLOW_TRACKING_URI`, or else a database in the store.
        address: Of a Ray cluster. By default it is `RAY_ADDRESS`, or else a Ray is started for this call.
        redo: Which finished trials to train again.
        shard: Which part of the grid to train, as `"I/N"` or `(I, N)`. I counts from 0.

    Returns:
        What `load_results` returns. After a shard, that lacks the trials that other shards have yet to finish.

    Raises:
        InputError: If the experiment or an argument is not valid. Nothing has been trained then.
        UnfinishedError: If a trial failed or waits for a person's answers, or a fault stopped the run.
        KeyboardInterrupt: After Ctrl-C, a notebook's interrupt or SIGTERM, once the running trials are saved.

    Example:
        >>> from robust_rllib import run
        >>> study = {"name": "pole", "seeds": 3, "base": {"env": "CartPole-v1", "env_steps": 20_000}}
        >>> run(study).trials[["seed", "return"]]  # doctest: +SKIP
    """
    if redo not in (None, *(scopes := [each.value for each in Scope])):
        raise InputError(f"redo={redo!r} is not valid. {suggest(redo, scopes)}")
    part = None if shard is None else Shard.parse(shard)
    storage, console = os.fspath(storage), new_console()
    with (
        _one_at_a_time,
        process_state.variables({}),
        process_state.log_levels(),
        process_state.handlers({signal.SIGTERM: signal.default_int_handler}),
        warnings.catch_warnings(),
    ):
        address = chosen_address(address)
        refuse_temporary_paths(storage, chosen_uri(tracking_uri))
        WarningFilter(lambda warning: print_warning(console, str(warning))).catch()
        store, scope = Store(storage), Scope(redo) if redo else None
        loaded = trusted_experiment(experiment, store, seeds, only, sets)
        if part:
            refuse_optuna(loaded)
        preflight(loaded, store)
        server = choose_server(tracking_uri, store)
        settle = settled_in(store, loaded, trains=True, redo=scope)
        cells = cells_to_train(loaded, store, scope)
        print_check(console, loaded, cells, settle, in_full=False, local=is_local(address))
        command = RunCommand(store, server, address, console, scope, part)
        complete = command.run(keep_experiment(loaded, store))
    if command.was_interrupted:
        raise KeyboardInterrupt(SAVED)
    if not complete:
        raise command.unfinished
    assert command.plan
    return ResultFrames(command.plan)
