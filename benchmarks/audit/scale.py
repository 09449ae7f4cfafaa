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

from benchmarks.faulty_logs import OPTIONS, write_log


def measure(folder, rows):
    log = folder / "log.csv"
    # In a process of its own, since a child's peak memory starts from its parent's.
    writer = multiprocessing.Process(target=write_log, args=(log, rows))
    writer.start()
    writer.join()
    command = [sys.executable, "-m", "robust_rllib", "audit", log, *OPTIONS, "--output", folder / "audit"]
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
