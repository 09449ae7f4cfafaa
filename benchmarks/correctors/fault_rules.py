"""Switches off each rule of the fault detectors in turn.

    python -m benchmarks.correctors.fault_rules --cache /tmp/trust

The cases are the tasks that regret.py and trust.py set aside, under each of their faults. The former have 4,000 steps
and three draws, since luck is hardest to tell early on. The latter have 16,000 steps, and also -9999 on 1% of them.
A case's cost is its mean absolute error in standard deviations, where changing a true reading counts tenfold.
"""

import argparse
import itertools
import math
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.correctors import regret, unseen_tasks
from benchmarks.correctors.trust import print_table
from robust_rllib import AutoCorrector, Transitions
from robust_rllib.networks.devices import limit_threads
from robust_rllib.rewards.faults.findings import DETECTORS, Findings
from robust_rllib.spec.seeding import stream

LUCK_ROWS, DRAWS, ROWS = 4000, range(5, 8), 16_000
HARM, NOTICEABLE = 10, 0.005
TOO_SLOW = "HumanoidStandup"


def never(*arguments, **keywords):
    return False


def nothing(*arguments):
    return iter(())


#: What switches each one off: a name in `rewards.faults`, and its value then.
SWITCHES = {
    **{
        f"The detector of {each.name}": (
            f"{type(each).__module__.rpartition('.')[2]}.{type(each).__name__}.examine",
            nothing,
        )
        for each in DETECTORS.values()
    },
    "The test for dependence": ("dependence.is_significant", never),
    "A keener test of the actions": ("dependence._SURE_OF_ACTIONS", 0),
    "Leeway for the fit's errors under scatter": ("noise._FIT_ERRORS", 0),
    "A second test, on reliable transitions": ("harmless._RELIABLE", 0),
    "Too few events": ("harmless.FEWEST_EVENTS", 1),
    "More events, if all have one size": ("harmless._FEWEST_OF_ONE_SIZE", 0),
    "Nothing else varies": ("harmless.would_leave_nothing", never),
    "A shift, where episodes end early": ("harmless._SLIGHT", math.inf),
    "Last steps are judged apart": ("findings.last_steps_differ", never),
    "Replaced readings stay beside large payouts": ("harmless._PAYOUTS", math.inf),
    "A recurring amount is judged apart": ("noise._recurring", nothing),
    "Sizes are parted at a valley": ("noise._VALLEY", math.inf),
    "Small outliers are set aside": ("noise._OWN_ERRORS", (0,)),
    "A thin tail stays with the small outliers": ("noise._TAIL", 0),
    "Outliers in stretches stay": ("dependence._STRETCHES", 1),
    "Lopsided outliers keep the scatter": ("noise._LOPSIDED", math.inf),
    "Common values are not stuck": ("sensor_faults._COMMON", 1),
    "Confusion at an edge": ("confusion._jumps_at_an_edge", never),
    "Confusion into many bins": ("confusion._reach_many_bins", never),
    "Jagged offsets are a signature": ("confusion._is_jagged", never),
    "Bounds on a filling": ("findings._OUTSIDE", 0),
}


def cases(cache):
    """Each one's name, log and clean rewards."""
    for task in (name for name, each in regret.TASKS.items() if each.set_aside):
        for fault, draw in itertools.product(regret.FAULTS, DRAWS):
            log, clean, _ = regret.drawn(task, fault, draw)
            yield f"{task}, {fault}", log.take(slice(LUCK_ROWS)), clean[:LUCK_ROWS]
    for task in (name for name, each in unseen_tasks.TASKS.items() if each.set_aside and name != TOO_SLOW):
        *transitions, clean, ends, terminated = columns = unseen_tasks.recording(task, cache)
        flags = {"terminated": terminated, "truncated": ends & ~terminated}
        noises = [each for each in unseen_tasks.NOISES if each not in unseen_tasks.RIVER]
        readings = {noise.lower(): unseen_tasks.observe(noise, task, columns, None) for noise in noises}
        readings["markers"] = np.where(stream(0, "markers").random(len(clean)) < 0.01, -9999, clean)
        for noise, observed in readings.items():
            yield f"{task}, {noise}", Transitions(*transitions, observed, **flags).take(slice(ROWS)), clean[:ROWS]


def examined(log):
    """What `auto` hands to the detectors."""
    with patch.object(Findings, "of", return_value=Findings()) as examine:
        AutoCorrector().update(log)
    return examine.call_args and examine.call_args.args


def cost(readings, task, clean):
    clean = clean[len(clean) - len(readings) :]  # MRC may have forgotten the earlier rows
    errors = np.abs(Findings.of(readings, task).repair(readings).rewards - clean)
    return np.mean(errors * np.where(readings.values == clean, HARM, 1)) / clean.std()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="folder for recordings")
    limit_threads(1)
    logs = [(name, examined(log), clean) for name, log, clean in cases(parser.parse_args().cache)]
    names, given = zip(*((name, (*arguments, clean)) for name, arguments, clean in logs if arguments), strict=True)
    usual, rows = np.array([cost(*each) for each in given]), []
    for rule, (name, value) in SWITCHES.items():
        with patch(f"robust_rllib.rewards.faults.{name}", value):
            costs = np.array([cost(*each) for each in given])
        most, gains = np.argmax(costs - usual), costs - usual
        counts = [str(np.sum(sign * gains > NOTICEABLE)) for sign in (1, -1)]
        rows.append([rule, *counts, *([names[most], usual[most], costs[most]] if counts[0] != "0" else [""] * 3)])
    print_table(["Rule", f"Wins of {len(given)}", "Losses", "Its largest win", "Cost with", "Without"], rows)


if __name__ == "__main__":
    main()
