"""Audits each of a river's six readings against the other five, and compares with its technicians' corrections.

    python -m benchmarks.audit.river river_sensors.csv.gz

Each raw column NAME stands beside its corrected value in NAME_cor, which is -9999 where the reading was discarded.
"""

import argparse

import numpy as np
import pandas as pd

from robust_rllib import audit_log
from robust_rllib.spec.seeding import stream

READINGS = ("temp", "cond", "ph", "do", "turb", "stage")
TRUSTED_RATE = 0.01
TOLERANCE, FAR = 0.1, 3  # standard deviations of the corrected values


def measure(river, name, rate):
    true = river[f"{name}_cor"].replace(-9999, np.nan)
    checked = true.where(stream(0, f"river {name}").random(len(river)) < rate)
    log, others = river[list(READINGS)].assign(checked=checked), [each for each in READINGS if each != name]
    options = {"trusted": "checked", "trusted_random": True} if rate else {}
    result = audit_log(log, reward=name, observations=others, **options)
    suspect, corrected = result.cleaned.suspicion > 0.5, result.cleaned.corrected_reward
    moved = (river[name] - true).abs() / true.std()
    groups = [true.isna(), moved > FAR, (moved > TOLERANCE) & (moved <= FAR), moved <= TOLERANCE]
    errors = [(each - true).abs()[corrected.notna()].mean() for each in (river[name], corrected)]
    interval = (result.summary["error"] or {}).get("corrected")
    return [
        name,
        str(checked.count()),
        result.summary["verdict"],
        *(f"{suspect[rows].sum():,} of {rows.sum():,}" for rows in groups),
        *(f"{error:.3g}" for error in errors),
        "{value:.3g} [{low:.3g}, {high:.3g}]".format(**interval) if interval else "",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("river")
    river = pd.read_csv(parser.parse_args().river)
    print("| Reward | Trusted | Verdict | Discarded | Moved far | Moved | Let stand | Before | After | As measured |")
    print("|---" * 10 + "|")
    for name in READINGS:
        for rate in (0, TRUSTED_RATE):
            print(f"| {' | '.join(measure(river, name, rate))} |", flush=True)


if __name__ == "__main__":
    main()
