"""Can the nodes train these trials? Those that are up are asked first, and any other when it trains."""

import contextlib
import importlib
import os
import socket
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robust_rllib.errors import InputError
from robust_rllib.runner.cluster import as_nodes_know
from robust_rllib.spec.experiment import Experiment
from robust_rllib.spec.experiment_file import Resources
from robust_rllib.spec.live_code.names import is_live
from robust_rllib.spec.live_code.parcel import Parcel
from robust_rllib.spec.user_code import FILE, find_file, is_library, live_parts, start_from_path, starting_path
from robust_rllib.store.plan import import_folders, modules_of, representatives
from robust_rllib.store.store import Store
from robust_rllib.version import VERSION

TIMEOUT_SECONDS = 300


def training_nodes() -> list[dict[str, Any]]:
    """Those that are up and have cores for trials."""
    import ray

    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def ask_nodes(
    question: Callable[..., str | None], nodes: list[dict[str, Any]], seconds: float, *arguments: Any, **options: Any
) -> Iterator[tuple[str, Any]]:
    """Calls it on each node, as a task with these arguments and options.

    Gives the address of each that is done in time, with its answer or with the error that Ray raised.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task, addresses = ray.remote(num_cpus=0, **options)(question), {}
    for node in nodes:
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        addresses[task.options(scheduling_strategy=there).remote(*arguments)] = node["NodeManagerAddress"]
    for answer in ray.wait(list(addresses), num_returns=len(addresses), timeout=seconds)[0] if nodes else ():
        try:
            yield addresses[answer], ray.get(answer)
        except ray.exceptions.RayError as error:
            yield addresses[answer], error


def describe_capacity() -> str:
    cores = [node["Resources"]["CPU"] for node in training_nodes()]
    if not cores:
        return "No node of the cluster has cores for trials yet. They start when one joins."
    return f"Nodes that train: {len(cores):,}, with {sum(cores):,g} cores in all. Any that join are used too."


def check_capacity(resources: Resources) -> None:
    """On one machine, which cannot grow, a trial too large for it would wait for ever."""
    import ray

    have = ray.cluster_resources()
    if resources.cpus > have["CPU"]:
        raise InputError(
            f"resources: this machine has {have['CPU']:g} cores, too few for one trial. Lower resources.cpus."
        )


def _this_python() -> tuple[str, str]:
    return socket.gethostname(), sys.executable


@dataclass(frozen=True)
class NodeRequirements:
    """What a run needs of every node that trains."""

    store: Store
    marker: str  # a file that the driver wrote for this run, which a node's own disk cannot have
    modules: list[str]
    import_folders: list[str]  # the driver's working folder comes first
    version: str
    live: Parcel
    #: The driver's machine and program, and where that looks for modules.
    python: tuple[str, str]
    path: list[str]

    @property
    def folders_here(self) -> list[str]:
        """The import folders, as the node that asks has them."""
        return [str(Path(folder).resolve()) for folder in self.import_folders]

    def unmet(self) -> str | None:
        """Run on the node, where it also makes the user's modules and live parts importable."""
        import ray

        problem = self._code_problem() or self._store_problem()
        return problem and f"the Ray node at {ray.util.get_node_ip_address()} {problem}."

    def _follow_driver(self) -> None:
        """A Ray that the user started keeps the folder and the path of that moment, which may hold other files."""
        if self.python == _this_python() and Path(self.import_folders[0]).is_dir():
            os.chdir(self.import_folders[0])
            path = [str(Path(folder).absolute()) for folder in self.path]
            start_from_path(path)
            sys.path[:] = dict.fromkeys([*path, *self.folders_here, *sys.path])

    def _code_problem(self) -> str | None:
        if self.version != VERSION:
            return f"has robust-rllib {VERSION}, and the driver has {self.version}. Install the same one on both"
        self._follow_driver()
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
        try:
            self.live.unpack()
        except InputError as error:
            return f"cannot train these trials: {str(error).removesuffix('.')}"
        return None

    def _store_problem(self) -> str | None:
        files = self.store.files
        try:
            if not files.exists(self.marker):
                return f"does not see {files.path()}. Give a --storage that every node shares, or a URI"
            with files.marker():
                return None
        except OSError as error:
            return f"cannot write to {files.path()} ({error}). Check that node's mounts and credentials"


@contextlib.contextmanager
def requirements_of(experiment: Experiment, store: Store) -> Iterator[NodeRequirements]:
    folders = [as_nodes_know(folder) for folder in import_folders(experiment)]
    path = [as_nodes_know(folder) for folder in starting_path()]
    live = Parcel.of(name for cell in representatives(experiment) for name in live_parts(cell.setting.to_dict()))
    modules = [name for name in modules_of(experiment) if not is_live(name)]
    modules += sorted(name for name in live.modules.difference(modules) if not is_library(name))
    with store.files.marker() as marker:
        yield NodeRequirements(store, marker, modules, folders, VERSION, live, _this_python(), path)


def check_nodes(requirements: NodeRequirements) -> None:
    """A node that is slow or dies now proves nothing, and is asked again if it trains."""
    from ray.exceptions import RayTaskError

    # A process that served again would still have the user's modules as they were.
    answers = ask_nodes(NodeRequirements.unmet, training_nodes(), TIMEOUT_SECONDS, requirements, max_calls=1)
    for address, answer in answers:
        if isinstance(answer, RayTaskError):
            cause = str(answer).strip().splitlines()[-1]
            raise InputError(f"the Ray node at {address} cannot run this package ({cause}). Install it there.")
        if isinstance(answer, str):
            raise InputError(answer)
