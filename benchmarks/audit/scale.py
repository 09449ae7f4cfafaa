"""Times the `audit` command on CSV logs of 30 columns, and reads its peak memory.

python -m benchmarks.audit.scale [--rows 100000 1000000]
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def write_log(path, rows):
    """24 observations, 4 actions, the episode and the reward, all at full precision."""
    import numpy as np
    import pyarrow.csv
    from scipy.signal import lfilter

    from benchmarks.audit.mixed_faults import with_mixed_faults

    rng = np.random.default_rng(0)
    states = lfilter([0.3], [1, -0.95], rng.normal(size=(24, rows)))
    actions = rng.uniform(-1, 1, (4, rows))
    clean = np.sin(states[0]) + states[1] * states[2] / 2 - np.abs(states[3]) - 0.3 * np.sum(actions**2, 0)
    columns = {f"obs_{at}": each for at, each in enumerate(states)}
    columns |= {f"action_{at}": each for at, each in enumerate(actions)}
    columns |= {"episode": np.arange(rows) // 500, "reward": with_mixed_faults(clean, rng)}
    pyarrow.csv.write_csv(pyarrow.table(columns), path)


def measure(folder, rows):
    log = folder / "log.csv"
    # In a process of its own, since a child's peak memory starts from its parent's.
    writer = multiprocessing.Process(target=write_log, args=(log, rows))
    writer.start()
    writer.join()
    options = ["--reward", "reward", "--observations", "obs_*", "--actions", "action_*", "--episode", "episode"]
    command = [sys.executable, "-m", "robust_rllib", "audit", log, *options, "--output", folder / "audit"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit("the audit failed")
    return log.stat().st_size / 1e6, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000])
    counts = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        figures = [measure(Path(folder), rows) for rows in counts]
    print("| Rows | File, MB | Processor seconds | Ratio to the first | Peak memory, GB |\n|---|---|---|---|---|")
    for rows, (size, seconds, memory) in zip(counts, figures, strict=True):
        print(f"| {rows:,} | {size:.0f} | {seconds:.0f} | {seconds / figures[0][1]:.1f} | {memory:.2f} |")


if __name__ == "__main__":
    main()
