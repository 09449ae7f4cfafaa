"""Writing one file with which someone else can read a study's results, and train them again."""

import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from robust_rllib.api.console import Shown, without_secrets
from robust_rllib.errors import InputError
from robust_rllib.reporting.text import counted, number, plain, some
from robust_rllib.sharing.bundle import Bundle
from robust_rllib.spec.experiment import ExperimentLike
from robust_rllib.store.experiments import find_experiment
from robust_rllib.store.plan import Plan
from robust_rllib.store.store import Store

MAX_LISTED = 40
_OTHER_ARCHIVES = (".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z")


@dataclass(frozen=True, repr=False)
class Bundled(Shown):
    """What `bundle` returns. It prints as `robust-rllib bundle` does, and serves as the file's path."""

    path: Path
    size: int  # in bytes
    trials: int
    own_files: list[str]  # the user's modules and data files in it
    notes: list[str]  # what is masked or left out

    def __fspath__(self) -> str:
        return str(self.path)

    def show(self, console: Console) -> None:
        console.print(f"Wrote {self.path} ({number(self.size / 1e6)} MB), with {counted(self.trials, 'trial')}.")
        if self.own_files:
            console.print(f"It holds these files of yours: {plain(some(self.own_files, MAX_LISTED))}.")
        for note in self.notes:
            console.print(f"Note: {note}")
        console.print("Its README.md says how to read the results, and how to train them again.")


def _check_output(path: Path) -> None:
    if path.suffix.lower() in _OTHER_ARCHIVES:
        raise InputError(f"a bundle is a zip file, so {path.name} would mislead. Give an --output that ends in .zip.")
    if path.is_dir() or (path.exists() and path.stat().st_size and not zipfile.is_zipfile(path)):
        raise InputError(f"{path} exists, and is not a zip file. Choose another --output.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path} cannot be written, since its folder is missing or closed. Choose another --output.")


@without_secrets()
def bundle(
    experiment: ExperimentLike,
    storage: str | os.PathLike[str] = "results",
    *,
    output: str | os.PathLike[str] | None = None,
    seeds: int | None = None,
    only: Sequence[str] = (),
    sets: Sequence[str] = (),
) -> Bundled:
    """Writes a zip file with a study's results and report, and with the code and versions that made them.

    Secrets and this machine's paths are masked. It needs no Ray.

    Args:
        experiment: The path of an experiment file, the name of a bundled one, or a dict with a file's keys. It may
            also be the name of a study in the store.
        storage: The folder or `s3://` address where the results are kept.
        output: The file to write. By default it is `NAME.zip` in the working folder.
        seeds: The number of seeds, in place of the experiment's.
        only: Choices of cells, as `--only` takes them, such as `"method=DRC"`.
        sets: Changes to the experiment, as `--set` takes them, such as `"env_steps=4000"`.

    Returns:
        What was written. It has the `path`, your `own_files` that are in it, and `notes` on what is left out.

    Raises:
        InputError: If the experiment is not valid, the store holds no finished trial of it, or `output` is unusable.

    Example:
        After `run("quickstart")`:

        >>> from robust_rllib import bundle
        >>> bundle("quickstart", output="study.zip").trials  # doctest: +SKIP
    """
    store = Store(os.fspath(storage))
    loaded = find_experiment(experiment, store, seeds, only, sets)
    _check_output(path := Path(output or f"{loaded.name}.zip").expanduser())
    contents = Bundle(Plan(loaded, store)).write(path.absolute())
    return Bundled(path, path.stat().st_size, contents.trials, contents.own_files, contents.notes)
