"""Environment steps per CPU-second on one core, as a ratio to the peers' and an earlier commit's in the same run.

SBX takes part if it is installed. Linux only. Keep the other cores quiet.
"""

import argparse
import contextlib
import importlib.util
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.speed import tricks
from benchmarks.speed.race import ROOT, Side, race
from benchmarks.speed.rows import GROUPS, ROWS

# contender.py finds these three here, in this commit and in earlier ones.
from robust_rllib.networks.devices import limit_threads  # noqa: F401
from robust_rllib.runner.cluster import connected  # noqa: F401
from robust_rllib.spec.trial import Setting, Trial
from robust_rllib.store.store import Store  # noqa: F401


def ours(store, env, algorithm, **rewards):
    """A trial as `run` trains it: RLlib's Algorithm, the connectors, the learner and the metrics."""
    from robust_rllib.runner.trial.run import TrialRun

    tricks.switch_off_as_asked()
    setting = Setting(env=env, algorithm=algorithm, env_steps=50_000 if "CartPole" in env else 10**7, **rewards)
    run = TrialRun(Trial(setting, 0, {}), store, checkpoint_seconds=10**9)

    def stretch():
        before = run.env_steps
        run.iterate()
        return run.env_steps - before

    return stretch


def checked_out(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Path(folder)


def in_float32(row):
    return row | {"algorithm": {key: value for key, value in row["algorithm"].items() if key != "precision"}}


def ratio(rates, others):
    ratios = [own / other for own, other in zip(rates, others, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main():
    installed = ["SB3", "SBX"] if importlib.util.find_spec("sbx") else ["SB3"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="COMMIT", help="also race this commit")
    parser.add_argument("--without", nargs="+", choices=tricks.TRICKS, default=[], help="also race each one's lack")
    parser.add_argument("--peers", nargs="*", choices=[*installed, "RLlib"], default=installed, help="RLlib's is PPO")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=["ppo", "td3", "sac", "dqn"])
    parser.add_argument("--rows", nargs="+", choices=ROWS, help="instead of whole groups")
    parser.add_argument("--env", default="Hopper-v5", help="for all but DQN")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8, help="of CPU for each contender in a round, at least")
    options = parser.parse_args()
    core = max(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        earlier = {options.against: Side(core, tree=checked_out(options.against, folder))} if options.against else {}
        plainer = {f"no {each}": Side(core, environment={tricks.VARIABLE: each}) for each in options.without}
        own, rivals = Side(core), {name: Side(core, name) for name in options.peers} | earlier | plainer
        for side in (own, *rivals.values()):
            running.enter_context(side.process)
        print("| | Steps per CPU-second |" + "".join(f" Ratio to {name} |" for name in rivals))
        print("|---|---:|" + "---:|" * len(rivals))
        for name in options.rows or [name for group in options.groups for name in GROUPS[group]]:
            row = {"env": options.env} | ROWS[name]
            seconds = min(options.seconds, 3) if "CartPole" in row["env"] else options.seconds  # or its budget runs out
            entered = {
                side: in_float32(row) if rival in options.peers else row
                for rival, side in rivals.items()
                if rival != "RLlib" or name in GROUPS["ppo"]
            }
            rates = race({own: row} | entered, seconds, options.repeats)
            ratios = "".join(
                f" {ratio(rates[own], rates[side]) if side in rates else ''} |" for side in rivals.values()
            )
            print(f"| {name} | {statistics.median(rates[own]):,.0f} |{ratios}", flush=True)


if __name__ == "__main__":
    main()
