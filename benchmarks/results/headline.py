"""The tables and the picture of the experiment `headline`.

A trial's score is its return on a scale from 0, for random actions, to 1, for uncorrected training on the clean reward.
One that does worse than random actions counts as 0, so that no single disaster outweighs the other tasks.

    python -m benchmarks.results.headline   # measures the returns of random actions again; needs the `unseen` extra
"""

import statistics

import pandas as pd

from benchmarks.results import committed
from benchmarks.results.committed import column, markdown, measured, outdated_mark
from robust_rllib.environments.factory import make_env
from robust_rllib.reporting.figures import plotting
from robust_rllib.reporting.intervals import Bootstrap, Estimate
from robust_rllib.reporting.results import grouped
from robust_rllib.reporting.text import mean_and_error, number, rounded
from robust_rllib.spec.seeding import stream

NAME, RANDOM, BASELINE = "headline", "headline-random", "uncorrected"
#: By the first word of the label on the axis `situation`.
SITUATIONS = {
    "luck": "Luck, and no fault",
    "faults": "Spikes and dropouts",
    "drift": "Drift",
    "detector": "An exploitable detector",
}
RANDOM_EPISODES = 1000


def _cells():
    """The rows of each finished cell, by its kind of situation, its task and its method."""
    labelled = ((cell.labels, rows) for cell, rows in measured(NAME))
    return {(each["situation"].split()[0], each["task"], each["method"]): rows for each, rows in labelled}


def _random_returns():
    return {row["task"]: float(row["return"]) for row in committed.rows_of(RANDOM)}


def scores():
    """By situation, method, task and seed."""
    cells, floors, found = _cells(), _random_returns(), {}
    for (kind, task, method), rows in cells.items():
        if kind in SITUATIONS:
            clean = cells.get(("luck", task, BASELINE)) or cells["clean", task, BASELINE]
            span = committed.mean_of(clean) - floors[task]
            own = {int(row["seed"]): max(0, (float(row["return"]) - floors[task]) / span) for row in rows}
            found.setdefault(kind, {}).setdefault(method, {})[task] = own
    return {kind: found[kind] for kind in SITUATIONS if kind in found}


def mean_score(by_task) -> Estimate:
    """Every task weighs the same, and the interval comes from the seeds within each."""
    return Bootstrap([[seeds] for seeds in by_task.values()], stream(0, "bootstrap")).mean().estimate()


def gain(by_task, baseline) -> Estimate:
    """Trials of one seed meet the same noise and begin with the same weights, so they are compared in pairs."""
    return mean_score({task: {seed: own[seed] - baseline[task][seed] for seed in own} for task, own in by_task.items()})


def _gain_text(estimate):
    """It is bold if its interval, as printed, is clear of zero."""
    if estimate.low is None:
        return rounded(estimate.value, 2, "+") if estimate.value else "none in any trial"
    text = f"{rounded(estimate.value, 2, '+')} [{rounded(estimate.low, 2)}, {rounded(estimate.high, 2)}]"
    return f"**{text}**" if round(estimate.low, 2) > 0 or round(estimate.high, 2) < 0 else text


def gains_table():
    found, cells = scores(), _cells()
    baseline, *others = next(iter(found.values()))
    table = [["Situation", "Tasks", "Score, uncorrected", *(f"Gain of {each}" for each in others)]]
    for kind, methods in found.items():
        mark = outdated_mark([row for key, rows in cells.items() if key[0] == kind for row in rows])
        gains = (_gain_text(gain(methods[each], methods[baseline])) for each in others)
        score = rounded(mean_score(methods[baseline]).value, 2)
        table.append([SITUATIONS[kind] + mark, str(len(methods[baseline])), score, *gains])
    return markdown(table)


def returns_table():
    cells, floors = _cells(), _random_returns()
    methods = list(dict.fromkeys(method for _, _, method in cells))
    table = [["Task", "Situation", *methods]]
    for task, keys in grouped(cells, lambda key: key[1]).items():
        table.append([f"**{task}**", "Random actions", number(floors[task]), *[""] * (len(methods) - 1)])
        for kind in dict.fromkeys(key[0] for key in keys):
            found = (cells.get((kind, task, method), []) for method in methods)
            texts = (mean_and_error(column(rows, "return")) + outdated_mark(rows) if rows else "" for rows in found)
            table.append(["", SITUATIONS.get(kind, "No fault"), *texts])
    return markdown(table)


def figure():
    found = scores()
    titles = [f"{SITUATIONS[kind]} ({len(methods[BASELINE])} tasks)" for kind, methods in found.items()]
    drawn, panels = plotting.panels(titles, "", "", columns=len(titles), height=1.75)
    drawn.set_figwidth(10.5)
    for panel, methods in zip(panels, found.values(), strict=True):
        colours = [plotting.BASELINE_COLOUR, *plotting.PALETTE[3:5], plotting.PALETTE[5], plotting.PALETTE[0]]
        for place, (by_task, colour) in enumerate(zip(methods.values(), colours, strict=True)):
            score = mean_score(by_task)
            panel.barh(place, score.value, color=colour, height=0.7)
            if score.low is not None:
                panel.plot([max(0, score.low), score.high], [place, place], color="black", linewidth=1)
            panel.text(max(score.high or score.value, 1) + 0.03, place, rounded(score.value, 2), va="center")
        panel.axvline(1, color="black", linewidth=0.6, linestyle=":")
        panel.set_yticks(range(len(methods)), list(methods) if panel is panels[0] else [""] * len(methods))
        panel.set(xlim=(0, 1.35), xticks=[0, 0.5, 1], ylim=(len(methods) - 0.5, -0.5))
    caption = (
        "Score by the true reward: 0 is random actions, and 1 is training without a fault. Lines are 95% intervals."
    )
    drawn.supxlabel(caption, size="medium")
    return drawn


def random_return(setting):
    with make_env(setting.environment()) as env:
        env.action_space.seed(0)
        returns = []
        for seed in range(RANDOM_EPISODES):
            env.reset(seed=seed)
            total, ended = 0.0, False
            while not ended:
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                total, ended = total + float(reward), terminated or truncated
            returns.append(total)
    return statistics.fmean(returns)


if __name__ == "__main__":
    settings = {cell.labels["task"]: cell.setting for cell in committed.experiment_of(NAME).cells}
    floors = pd.DataFrame({"task": list(settings), "return": list(map(random_return, settings.values()))})
    floors.to_csv(committed.FOLDER / f"{RANDOM}.csv", index=False, float_format="%.5g")
