"""Can a node import the code and use the store? Those that are up are asked first, and any other when it trains."""

import contextlib
import importlib
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from robust_rllib.errors import InputError
from robust_rllib.runner.cluster.capacity import training_nodes
from robust_rllib.runner.cluster.jobs import as_nodes_know
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.user_code import FILE, find_file
from robust_rllib.store import locks
from robust_rllib.store.plan import import_folders, modules_of
from robust_rllib.store.store import Store
from robust_rllib.version import VERSION

TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class NodeRequirements:
    """What a run needs of every node that trains."""

    store: Store
    marker: str  # a file that the driver wrote for this run, which a node's own disk cannot have
    modules: list[str]
    import_folders: list[str]
    version: str

    @property
    def folders_here(self) -> list[str]:
        """The import folders, as the node that asks has them."""
        return [str(Path(folder).resolve()) for folder in self.import_folders]

    def unmet(self) -> str | None:
        """Run on the node, where it also makes the user's modules importable."""
        import ray

        problem = self._code_problem() or self._store_problem()
        return problem and f"the Ray node at {ray.util.get_node_ip_address()} {problem}."

    def _code_problem(self) -> str | None:
        if self.version != VERSION:
            return f"has robust-rllib {VERSION}, and the driver has {self.version}. Install the same one on both"
        folders = self.folders_here
        sys.path += [folder for folder in folders if folder not in sys.path]
        for module in self.modules:
            if module.startswith(FILE):
                if not find_file(module.removeprefix(FILE), folders):
                    return f"does not see {module}. Put it on a shared disk, or submit a job with --working-dir"
                continue
            try:
                importlib.import_module(module)
            except Exception as error:  # importing runs the user's code
                return f"cannot import {module} ({error}). Install it there, or submit a job with --working-dir"
        return None

    def _store_problem(self) -> str | None:
        files, answer = self.store.files, f"{self.marker}-{uuid.uuid4().hex}"
        try:
            if not files.exists(self.marker):
                return f"does not see {files.path()}. Give a --storage that every node shares, or a URI"
            files.write(answer, b"")
            files.delete(answer)
        except OSError as error:
            return f"cannot write to {files.path()} ({error}). Check that node's mounts and credentials"
        return None


@contextlib.contextmanager
def requirements_of(experiment: Experiment, store: Store) -> Iterator[NodeRequirements]:
    marker = f"{locks.FOLDER}/.probe-{uuid.uuid4().hex}"
    folders = [as_nodes_know(folder) for folder in import_folders(experiment)]
    store.files.write(marker, b"")
    try:
        yield NodeRequirements(store, marker, modules_of(experiment), folders, VERSION)
    finally:
        store.files.delete(marker)


def check_nodes(requirements: NodeRequirements) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    probe, answers = ray.remote(num_cpus=0)(NodeRequirements.unmet), {}
    for node in training_nodes():
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        answers[probe.options(scheduling_strategy=there).remote(requirements)] = node["NodeManagerAddress"]
    # A node that is slow or dies now proves nothing, and is asked again if it trains.
    for answer in ray.wait(list(answers), num_returns=len(answers), timeout=TIMEOUT_SECONDS)[0]:
        try:
            problem = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            cause = str(error).strip().splitlines()[-1]
            problem = f"the Ray node at {answers[answer]} cannot run this package ({cause}). Install it there."
        except ray.exceptions.RayError:
            continue
        if problem:
            raise InputError(problem)
