"""Times `report` on a generated store of the paper's whole grid: mujoco-gcm, 12,000 trials of 500 iterations.

python -m benchmarks.speed.report_scale FOLDER

The store, about 1.2 GB, is generated once. Its curves have the columns that training records, and random values.
"""

import os
import subprocess
import sys
import time

import numpy as np

from robust_rllib.spec.experiment import load_experiment
from robust_rllib.spec.grid import Cell
from robust_rllib.store.records import Record
from robust_rllib.store.store import Store

EXPERIMENT = "mujoco-gcm"
ITERATIONS = 500
SEED_COUNTS = (5, 25, 50)  # of 240 cells each
DISTINCT_CURVES = 2  # per cell. The other seeds get copies: reading costs the same, and writing far less.
EVERY_CURVE = (
    *("clean_return", "observed_return", "corrected_return", "episode_length", "episodes", "fall_rate"),
    *("observed_error", "reward_error", "outside_range", "policy_loss", "value_loss", "kl", "steps_per_cpu_second"),
)


def curve_rows(cell: Cell, rng: np.random.Generator) -> list[dict[str, float]]:
    keys = cell.setting.to_dict()
    corrector = keys["corrector"] or {}
    names = [*EVERY_CURVE, *(["critic_loss", "changed_share", "estimated_noise"] if corrector else [])]
    names += [f"bin_{kind}_{k}" for k in range(keys["perturbation"]["bins"]) for kind in ("frequency", "accuracy")]
    if candidates := corrector.get("candidates"):
        names += ["critic_range_low", "critic_range_high", "critic_bins"]
        names += [f"critic_{kind}_{count}" for count in candidates for kind in ("loss", "votes")]
    progress = np.arange(1, ITERATIONS + 1)[:, None] / ITERATIONS
    values = progress * rng.uniform(0.3, 0.9, len(names)) + 0.1 * rng.random((ITERATIONS, len(names)), np.float32)
    steps = keys["env_steps"] // ITERATIONS
    return [
        {"env_steps": iteration * steps, "timestamp": iteration, **dict(zip(names, row, strict=True))}
        for iteration, row in enumerate(values.astype(np.float32).tolist(), 1)
    ]


def generate(store: Store, name: str = EXPERIMENT) -> None:
    experiment, rng, finished = load_experiment(name), np.random.default_rng(0), store.finished_ids()
    for cell in experiment.cells:
        trials, mean = cell.trials(experiment.seeds), rng.uniform(1000, 3000)
        for trial in (trial for trial in trials if trial.id not in finished):
            if trial.seed < DISTINCT_CURVES:
                store.write_curve(trial.id, curve_rows(cell, rng))
            else:
                original = trials[trial.seed % DISTINCT_CURVES].id
                store.files.write(f"curves/{trial.id}.parquet", store.files.read(f"curves/{original}.parquet"))
            record = Record(
                id=trial.id,
                seed=trial.seed,
                deterministic=False,
                setting=cell.setting.to_dict(),
                env_steps=cell.setting.env_steps,
                cpu_seconds=500,
                evaluation_returns=rng.normal(rng.normal(mean, 400), 100, 20).tolist(),
                finished_at=time.time(),
                versions={"python": "generated"},
                **dict.fromkeys(
                    ("reward_error", "observed_error", "observed_return", "corrected_return"), rng.random()
                ),
            )
            store.files.write_json(f"records/{trial.id}.json", record.model_dump())
    store.enrol(name, [trial for cell in experiment.cells for trial in cell.trials(experiment.seeds)])


def measure(folder: str, seeds: int) -> None:
    words = [sys.executable, "-m", "robust_rllib", "report", EXPERIMENT, "--storage", folder, "--seeds", str(seeds)]
    started = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("report failed")
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{240 * seeds:>6,} trials: {wall:5.1f} s, {cpu:5.1f} CPU-seconds, {usage.ru_maxrss / 1024:4.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    generate(Store(sys.argv[1]))
    for count in SEED_COUNTS:
        measure(sys.argv[1], count)
