"""Starts a Ray cluster of several nodes and an MLflow server on this machine, without Docker.

The dashboard and MLflow listen on loopback, and Ray's nodes require a token. Ctrl-C stops what this script
started, and nothing else.
"""

import argparse
import contextlib
import http.client
import itertools
import os
import random
import secrets
import shlex
import signal
import site
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import psutil

HOST = "127.0.0.1"
HEAD_HOST = "127.0.0.2"  # Ray would replace 127.0.0.1 with the machine's outside address
START_SECONDS, STOP_SECONDS = 180, 30
# Above Ray's fixed ports, and below those that the system gives to whoever asks for any. Ray's own servers
# ask so, and could take a port of that range between our choosing it and its service starting.
OWN_PORTS = range(20_000, 32_768)
_untried_ports = iter(random.SystemRandom().sample(OWN_PORTS, len(OWN_PORTS)))


class StartError(RuntimeError):
    pass


def free_port() -> int:
    """One that is free on every address of this machine, and has not been given before."""
    for port in _untried_ports:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("", port))
            return port
    raise StartError(f"no port from {OWN_PORTS[0]} to {OWN_PORTS[-1]} is free.")


def _require_free(port: int, option: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise StartError(f"cannot listen on port {port} ({error}). Choose another with {option}.") from None


def _answers(url: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except (OSError, http.client.HTTPException):
        return False


class LocalCluster:
    """`processes` holds each running service by name. Their output goes to `folder/logs`."""

    def __init__(self, folder: Path, dashboard_port: int, mlflow_port: int) -> None:
        self.folder, self._dashboard_port, self._mlflow_port = folder.resolve(), dashboard_port, mlflow_port
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.hosts: dict[str, str] = {}  # of the workers
        self.node_folders: dict[str, Path] = {}
        self._host_numbers = itertools.count(3)
        (self.folder / "logs").mkdir(parents=True, exist_ok=True)
        self._temporary = tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
        self.scratch = Path(self._temporary.name)  # private, and short enough for the names of Ray's sockets
        (self.scratch / "token").write_text(secrets.token_hex(32))
        # Unless its home holds this file, a Ray head asks cloud metadata addresses where it is.
        (self.scratch / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        #: What a client of this cluster needs in its environment.
        self.client_variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(self.scratch / "token"),
            "RAY_API_SERVER_ADDRESS": f"http://{HOST}:{dashboard_port}",
            "MLFLOW_TRACKING_URI": f"http://{HOST}:{mlflow_port}",
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }
        inherited = {name: value for name, value in os.environ.items() if name not in ("RAY_AUTH_TOKEN", "RAY_ADDRESS")}
        self.environment = (inherited | self.client_variables) | {
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),  # a job's `python`
            "HOME": str(self.scratch),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # Ray's name for "several nodes"
            "MLFLOW_MODEL_CATALOG_URI": "",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # several processes that only GenAI features use
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.processes)):
            self.stop(name)
        self._temporary.cleanup()

    def start(self, name: str, command: Sequence[str], ready: Callable[[], bool], **options: object) -> None:
        log = self.folder / "logs" / f"{name}.log"
        with log.open("ab") as output:
            # In its own session, so that Ctrl-C reaches this script alone, which stops things in order.
            self.processes[name] = subprocess.Popen(
                command, env=self.environment, stdout=output, stderr=output, start_new_session=True, **options
            )
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if self.processes[name].poll() is not None or time.monotonic() > deadline:
                self.stop(name, abruptly=True)
                raise StartError(f"{name} did not start. See {log}.")
            time.sleep(0.2)

    def stop(self, name: str, abruptly: bool = False) -> None:
        """Ends a service and all its descendants."""
        process, family = self.processes.pop(name), []
        if process.poll() is None:
            family = psutil.Process(process.pid).children(recursive=True)
            if not abruptly:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(STOP_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        for member in family:  # Ray's workers leave the process group
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()

    def _start_node(self, name: str, host: str, options: Sequence[str], wrapper: Sequence[str] = ()) -> None:
        agent, self.node_folders[name] = free_port(), Path(tempfile.mkdtemp(dir=self.scratch))
        command = [*wrapper, "ray", "start", "--block", f"--node-ip-address={host}", "--object-store-memory=200000000"]
        # Nodes that share a folder delete each other's files, and those that share a range of ports race for them.
        command += [f"--temp-dir={self.node_folders[name]}", "--min-worker-port=0", "--max-worker-port=0"]
        command += [f"--dashboard-agent-listen-port={agent}", *options]
        self.start(name, command, lambda: _answers(f"http://{host}:{agent}/api/healthz"))

    def start_head(self) -> None:
        """It has no cores for trials, so that they do not slow the driver."""
        _require_free(self._dashboard_port, "--dashboard-port")
        self.address = f"{HEAD_HOST}:{(port := free_port())}"
        ports = [
            f"--port={port}",
            f"--dashboard-port={self._dashboard_port}",
            f"--ray-client-server-port={free_port()}",
        ]
        self._start_node("head", HEAD_HOST, ["--head", "--num-cpus=0", *ports])

    def start_worker(self, name: str, cpus: int = 1, wrapper: Sequence[str] = ()) -> None:
        self.hosts[name] = host = f"127.0.0.{next(self._host_numbers)}"
        self._start_node(name, host, [f"--address={self.address}", f"--num-cpus={cpus}"], wrapper)

    def start_mlflow(self, database: str | None = None) -> None:
        _require_free(self._mlflow_port, "--mlflow-port")
        command = ["mlflow", "server", f"--host={HOST}", f"--port={self._mlflow_port}", "--workers=1"]
        command += [f"--backend-store-uri={database or f'sqlite:///{self.folder}/mlflow.db'}"]
        command += [f"--artifacts-destination={self.folder}/mlflow-artifacts"]
        self.start("mlflow", command, lambda: _answers(f"{self.client_variables['MLFLOW_TRACKING_URI']}/health"))


def _serve(cluster: LocalCluster, options: argparse.Namespace) -> None:
    cluster.start_head()
    cluster.start_mlflow(options.database)
    for number in range(1, options.workers + 1):
        cluster.start_worker(f"worker-{number}", options.cpus)
    variables = cluster.client_variables
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    (cluster.folder / "env").write_text(exports)
    print(f"Ray: {variables['RAY_API_SERVER_ADDRESS']}\nMLflow: {variables['MLFLOW_TRACKING_URI']}")
    print(f"To submit jobs, in another shell: source {shlex.quote(str(cluster.folder / 'env'))}", flush=True)
    cluster.processes["head"].wait()
    raise StartError(f"the head has ended. See {cluster.folder / 'logs/head.log'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the logs, and MLflow's database and artifacts")
    parser.add_argument("--workers", type=int, choices=range(65), metavar="N", default=2, help="nodes (2; at most 64)")
    parser.add_argument("--cpus", type=int, default=1, help="cores of each (1)")
    parser.add_argument("--dashboard-port", type=int, default=8265)
    parser.add_argument("--mlflow-port", type=int, default=5000)
    parser.add_argument("--database", help="MLflow's, such as postgresql+psycopg2://USER@HOST/NAME with PGPASSWORD set")
    options = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with LocalCluster(options.folder, options.dashboard_port, options.mlflow_port) as cluster:
            try:
                _serve(cluster, options)
            finally:
                print("Stopping the cluster.", flush=True)
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, signal.SIG_IGN)  # a second one would leave processes behind
    except KeyboardInterrupt:
        pass
    except (StartError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
