"""cluster/local_cluster.py, as its users run it."""

import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import psutil
import pytest
from jobs import ROOT, until
from local_cluster import LocalCluster, StartError, free_port

SCRIPT = [sys.executable, ROOT / "cluster/local_cluster.py"]


@pytest.mark.scenario
def test_it_wants_a_token_and_stops_only_what_it_started(cluster, tmp_path):
    port = free_port()
    options = ["--workers=1", f"--dashboard-port={port}", f"--mlflow-port={free_port()}"]
    with subprocess.Popen([*SCRIPT, tmp_path, *options]) as script:
        try:
            until((tmp_path / "env").exists)
            started = psutil.Process(script.pid).children(recursive=True)
            with pytest.raises(urllib.error.HTTPError, match="401"):
                urllib.request.urlopen(f"http://127.0.0.1:{port}/api/jobs/")
        finally:
            script.send_signal(signal.SIGINT)
    assert script.returncode == 0
    assert psutil.wait_procs(started, 10)[1] == []
    assert all(process.poll() is None for process in cluster.processes.values())


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        option = f"--dashboard-port={taken.getsockname()[1]}"
        result = subprocess.run([*SCRIPT, tmp_path, option], capture_output=True, text=True)
    assert result.returncode == 1
    assert "Choose another with --dashboard-port" in result.stderr


def test_a_free_port_is_given_once_and_never_by_the_system():
    ports = [free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    assert max(ports) < 32_768  # where Linux starts by default; macOS and Windows start higher


def test_a_port_in_use_on_another_address_is_passed_over(monkeypatch):
    taken, free = free_port(), free_port()
    monkeypatch.setattr("local_cluster._untried_ports", iter([taken, free]))
    with socket.create_server(("127.0.0.2", taken)):
        assert free_port() == free


def test_a_service_that_did_not_start_is_not_listed(tmp_path):
    with LocalCluster(tmp_path, free_port(), free_port()) as cluster:
        with pytest.raises(StartError, match="broken did not start"):
            cluster.start("broken", [sys.executable, "-c", "exit(1)"], lambda: False)
        assert not cluster.processes
