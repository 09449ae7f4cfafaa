"""The tables of the other committed trials: CartPole, Pendulum, TD3 and ADER, and the cure of exploits."""

import math
import statistics

from benchmarks.results.committed import column, markdown, mean_of, measured, outdated_mark, rows_of
from robust_rllib.reporting.published import published_for
from robust_rllib.reporting.results import grouped
from robust_rllib.reporting.text import mean_and_error, standard_error
from robust_rllib.spec.trial import describe

PAPER_STEPS = {"ppo": 2_000_000, "ddpg": 150_000, "dqn": 50_000}
MARK = "\N{DAGGER}"
#: The rows of the table of cures, by their condition in checks.csv.
CURES = {
    "none": "None",
    "25 episodes": "25 episodes",
    "25 random episodes": "25 episodes, at random",
    "100 episodes": "100 episodes",
    "100 random episodes": "100 episodes, at random",
    "100 episodes, 5% wrong": "100 episodes, 5% answered wrongly",
    "100 steps": "100 steps",
    "400 random steps": "400 steps, at random",
}


def is_far(returns, published):
    """Over two combined standard errors apart. A single seed is given the published seeds' spread."""
    theirs = float(published.standard_error)
    ours = standard_error(returns) if len(returns) > 1 else theirs * math.sqrt(int(published.seeds))
    return abs(statistics.fmean(returns) - float(published.mean)) > 2 * math.hypot(ours, theirs)


def entries(cell, rows):
    """One method's column in one setting, by the name of the line."""
    returns, published = column(rows, "return"), published_for(cell.setting)
    lines = {"Here": mean_and_error(returns) + outdated_mark(rows)}
    if published:
        lines["Published"] = " ± ".join(filter(None, [published.mean, published.standard_error]))
        same_budget = cell.setting.env_steps == PAPER_STEPS[cell.setting.algorithm.type]
        if same_budget and published.standard_error and is_far(returns, published):
            lines["Here"] += f" {MARK}"
    if None not in (errors := column(rows, "reward_error")):
        lines["Reward error"] = f"{statistics.fmean(errors):.3f}"
    return lines


def returns_table(name):
    cells = measured(name)
    methods = list(dict.fromkeys(cell.labels["method"] for cell, _ in cells))
    settings = grouped(cells, lambda each: describe({k: v for k, v in each[0].labels.items() if k != "method"}))
    table = [["", "", *methods]]
    for setting, members in settings.items():
        columns = {cell.labels["method"]: entries(cell, rows) for cell, rows in members}
        for number, line in enumerate(dict.fromkeys(line for lines in columns.values() for line in lines)):
            title = f"**{setting.replace('=', ' ')}**" if setting and not number else ""
            table.append([title, line, *(columns.get(method, {}).get(line, "") for method in methods)])
    return markdown(table)


def seeds_table(*names):
    table = [["Experiment", "Method", "Steps", "Return", "Each seed"]]
    for name in names:
        for cell, rows in measured(name):
            returns, method = column(rows, "return"), cell.labels["method"] + outdated_mark(rows)
            seeds = ", ".join(f"{each:.0f}" for each in returns)
            table.append([f"`{name}`", method, f"{cell.setting.env_steps:,}", mean_and_error(returns), seeds])
    return markdown(table)


def cures_table():
    """Each mean true return, as a share of that with an honest reward."""
    cells = grouped(rows_of("checks"), lambda row: (row["condition"], row["task"]))
    means = {key: mean_of(rows, "true_return") for key, rows in cells.items()}
    tasks = list(dict.fromkeys(task for _, task in means))
    rows = [
        [name, *(f"{means[each, task] / means['honest', task]:.0%}" for task in tasks)] for each, name in CURES.items()
    ]
    return markdown([["Checks", *tasks], *rows])
