"""What a large grid costs its driver: trivial trials, submitted as a job to a head, two workers and an MLflow server.

python -m benchmarks.speed.grid_scale FOLDER [--trials 1200 12000]

Each trial is real, but trains PPO for eight steps. Every grid is run twice, the second time with nothing left to do.
"""

import argparse
import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[2] / "cluster"))
from local_cluster import LocalCluster, free_port

SEEDS = 50
EXPERIMENT = """\
seeds: {seeds}
base:
  env: CartPole-v1
  env_steps: 8
  evaluation: {{episodes: 1}}
  algorithm: {{type: ppo, hidden: [2], train_batch_size: 8, num_envs: 1, policy_steps: 1, value_steps: 1}}
axes:
  sweep:
    all: {{algorithm: {{gamma: {{grid: {gammas}}}}}}}
"""


def find_driver(cluster, job):
    while job.poll() is None:
        for process in psutil.Process(cluster.processes["head"].pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.cmdline()[1:4] == ["-m", "robust_rllib", "run"]:
                    return process
        time.sleep(0.1)
    sys.exit(f"the job did not start; see {cluster.folder / 'logs/job.log'}")


def measure(cluster, name):
    """Seconds from submission to the end; the driver's CPU-seconds, those of its main thread, and its peak MB."""
    command = ["ray", "job", "submit", f"--working-dir={cluster.folder / 'work'}", "--", "python", "-m", "robust_rllib"]
    command += ["run", f"{name}.yaml", f"--storage={cluster.folder / name}"]
    started, cpu, main_thread, memory = time.monotonic(), 0, 0, 0
    with (
        (cluster.folder / "logs/job.log").open("a") as log,
        subprocess.Popen(command, env=cluster.environment, stdout=log, stderr=log) as job,
    ):
        driver = find_driver(cluster, job)
        with contextlib.suppress(psutil.Error):
            while job.poll() is None:
                cpu, memory = sum(driver.cpu_times()[:2]), max(memory, driver.memory_info().rss / 1e6)
                main_thread = next(sum(thread[1:]) for thread in driver.threads() if thread.id == driver.pid)
                time.sleep(0.25)
    if job.returncode:
        sys.exit(f"the job failed; see {log.name}")
    return time.monotonic() - started, cpu, main_thread, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("--trials", type=int, nargs="+", default=[1200, 12_000], help=f"multiples of {SEEDS}")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists, and trials that have finished there would not be timed")
    (options.folder / "work").mkdir(parents=True)
    with LocalCluster(options.folder, free_port(), free_port()) as cluster:
        cluster.start_head()
        cluster.start_mlflow()
        for name in ("worker-1", "worker-2"):
            cluster.start_worker(name)
        print("| Trials | Seconds | Driver's CPU-seconds | In Tune's thread | Peak MB | Seconds again | MLflow's MB |")
        print("|---:" * 7 + "|")
        database = options.folder / "mlflow.db"
        for count in options.trials:
            name, gammas = f"grid-{count}", [1 - cell / 10_000 for cell in range(count // SEEDS)]
            (options.folder / f"work/{name}.yaml").write_text(EXPERIMENT.format(seeds=SEEDS, gammas=gammas))
            before = database.stat().st_size
            row = [count, *measure(cluster, name), measure(cluster, name)[0], (database.stat().st_size - before) / 1e6]
            print(f"| {' | '.join(f'{value:,.0f}' for value in row)} |", flush=True)


if __name__ == "__main__":
    main()
