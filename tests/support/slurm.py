"""A private Slurm of one node.

Its daemons listen on every interface, so they get a network namespace that holds nothing but loopback. Root may make
one, and so may any user where the kernel allows user namespaces. Elsewhere the test is skipped, in CI too.
"""

import contextlib
import getpass
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest
from programs import program

PROGRAMS = ("unshare", "nsenter", "ip", "mungekey", "munged", "slurmctld", "slurmd", "sbatch")
CONFIG = """\
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=200
NodeName={node} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm(contextlib.ExitStack):
    """It counts two cores on any machine, and binds no job to one."""

    def __enter__(self):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin", "/sbin"])
        with mock.patch.dict(os.environ, PATH=path):
            for name in PROGRAMS:
                program(name)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        outer = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH"))}
        self.env = outer | {"PATH": path, "SLURM_CONF": str(self.folder / "slurm.conf")}
        self.log = self.enter_context((self.folder / "log").open("w"))
        try:
            self._isolate()
            self._start_daemons()
        except BaseException:
            self.close()
            raise
        return self

    def _isolate(self):
        as_user = os.getuid() != 0
        script = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo"  # with one address, Slurm's look-ups fail
        unshare = ["unshare", *["--map-current-user", "--keep-caps"] * as_user, "--net"]
        self.inside = []
        holder = self._start(*unshare, "sh", "-c", f"{script} && echo made && exec sleep 3600", stdout=subprocess.PIPE)
        if holder.stdout.readline() != b"made\n":
            pytest.skip(f"no network namespace can be made for Slurm: {(self.folder / 'log').read_text()}")
        self.inside = ["nsenter", f"--target={holder.pid}", *["--user", "--preserve-credentials"] * as_user, "--net"]

    def _start_daemons(self):
        folder, node = self.folder, socket.gethostname().partition(".")[0]
        folder.chmod(0o755)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, node=node, user=getpass.getuser()))
        self("mungekey", "--create", "--keyfile", folder / "munge.key")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        self._start(
            "munged", "--foreground", "--force", *(f"--{key}={folder}/munge.{end}" for key, end in files.items())
        )
        self.until((folder / "munge.sock").exists)
        self._start("slurmctld", "-D")
        self._start("slurmd", "-D")
        self.callback(self._end_jobs)
        self.until(lambda: self("sinfo", "--noheader", "--format=%t", check=False) == "idle")

    def _start(self, *command, stdout=None):
        process = subprocess.Popen([*self.inside, *command], env=self.env, stdout=stdout or self.log, stderr=self.log)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def _end_jobs(self):
        """After a failure some are left. Their processes leave the daemons' tree, but name this Slurm's file."""
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("SLURM_CONF") == self.env["SLURM_CONF"]:
                with contextlib.suppress(psutil.Error):
                    process.kill()

    def __call__(self, *command, check=True, cwd=None):
        ran = subprocess.run([*self.inside, *map(str, command)], env=self.env, cwd=cwd, capture_output=True, text=True)
        assert not (check and ran.returncode), ran.stderr
        return ran.stdout.strip()

    def until(self, condition):
        deadline = time.monotonic() + 400
        while not condition():
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.3)

    def end_of(self, job):
        """Waits for it. Gives its state, and its exit status with any signal that killed it."""
        self.until(lambda: not self("squeue", "--noheader", "--jobs", job))
        fields = dict(word.partition("=")[::2] for word in self("scontrol", "show", "job", job).split())
        return fields["JobState"], fields["ExitCode"]
