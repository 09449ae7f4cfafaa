"""The tables and the figure of the 48 settings, beside the paper's Table 8.

With one seed, an interval cannot come from the seeds. It comes from resampling the 12 settings of each task.
"""

import numpy as np
from scipy.stats import bootstrap

from benchmarks.results import committed
from benchmarks.results.committed import markdown, outdated_mark
from robust_rllib.reporting.figures import plotting
from robust_rllib.reporting.intervals import wins_or_ties
from robust_rllib.reporting.published import published_for
from robust_rllib.reporting.results import grouped
from robust_rllib.reporting.text import number, rounded

NAME = "mujoco-gcm-short"
METHODS = ["PPO", "RE", "DRC", "GDRC", "MRC"]
PAPERS = METHODS[:4]


def _settings():
    """For each task, bins and rate in which every method has finished: each method's cell and its row."""
    found = grouped(
        committed.measured(NAME), lambda each: tuple(value for key, value in each[0].labels.items() if key != "method")
    )
    whole = {key: cells for key, cells in found.items() if len(cells) == len(METHODS)}
    return {key: {cell.labels["method"]: (cell, row) for cell, (row,) in cells} for key, cells in whole.items()}


def _by_task(methods, value):
    """For each task, an array of shape (settings, methods)."""
    tasks = grouped(_settings().items(), lambda each: each[0][0])
    return [np.array([[value(*own[each]) for each in methods] for _, own in rows]) for rows in tasks.values()]


def _ours():
    return _by_task(METHODS, lambda cell, row: float(row["return"]))


def _published():
    return _by_task(PAPERS, lambda cell, row: float(published_for(cell.setting).mean))


def normalised(tasks):
    """As in a report: 0 is a task's lowest return, and 1 its highest."""
    return [(each - each.min()) / np.ptp(each) for each in tasks]


def mean_with_interval(tasks, sign=""):
    """`tasks` have a value for each setting."""

    def mean(*samples, axis=-1):
        return np.mean([each.mean(axis) for each in samples], 0)

    low, high = bootstrap(tasks, mean, method="percentile", rng=np.random.default_rng(0)).confidence_interval
    return f"{rounded(mean(*tasks), 2, sign)} [{rounded(low, 2)}, {rounded(high, 2)}]"


def _wins(tasks):
    """Among the methods that the paper has."""
    return np.sum([wins_or_ties(list(row[: len(PAPERS)])) for each in tasks for row in each], 0).tolist()


def summary_table():
    ours, theirs, settings = _ours(), _published(), _settings()
    scores, their_scores, count = normalised(ours), normalised(theirs), len(settings)
    errors = _by_task(METHODS, lambda cell, row: float(row["reward_error"]))
    columns = {
        "Mean score": [mean_with_interval([each[:, at] for each in scores]) for at in range(len(METHODS))],
        "Lead over PPO": [""]
        + [mean_with_interval([each[:, at] - each[:, 0] for each in scores], "+") for at in range(1, len(METHODS))],
        "Reward error": [rounded(each, 2) for each in np.concatenate(errors).mean(0)],
        f"Wins or ties, of {count}": [*map(str, _wins(ours)), ""],
        "The paper's mean score": [*(rounded(each, 2) for each in np.concatenate(their_scores).mean(0)), ""],
        "Its wins or ties": [*map(str, _wins(theirs)), ""],
    }
    names = [each + outdated_mark([own[each][1] for own in settings.values()]) for each in METHODS]
    return markdown([["Method", *columns], *map(list, zip(names, *columns.values(), strict=True))])


def leads_table():
    """Of each method over the next lower one."""
    scores = normalised(_ours())
    order = np.argsort(-np.concatenate(scores).mean(0))
    table = [["", "Lead in mean score", "Settings in which it is ahead"]]
    for high, low in zip(order, order[1:], strict=False):  # noqa: RUF007
        gaps = [each[:, high] - each[:, low] for each in scores]
        ahead = f"{np.sum(np.concatenate(gaps) > 0)} of {sum(map(len, gaps))}"
        table.append([f"{METHODS[high]} over {METHODS[low]}", mean_with_interval(gaps, "+"), ahead])
    return markdown(table)


def returns_table():
    def text(cell, row):
        published = published_for(cell.setting)
        return number(float(row["return"])) + outdated_mark([row]) + (f" ({published.mean})" if published else "")

    rows = [[*map(str, key), *(text(*own[each]) for each in METHODS)] for key, own in _settings().items()]
    return markdown([["Task", "Bins", "Rate", *METHODS], *rows])


def figure():
    settings = _settings()
    lines = grouped(sorted(settings, key=lambda key: key[1]), lambda key: key[:2])
    colours = dict(zip(METHODS, [plotting.BASELINE_COLOUR, *plotting.PALETTE], strict=False))
    titles = [f"{task}, {bins} bins" for task, bins in lines]
    tasks = len({task for task, _ in lines})
    drawn, panels = plotting.panels(titles, "Noise rate", "Return", columns=tasks, height=1.7)
    for place, (panel, keys) in enumerate(zip(panels, lines.values(), strict=True)):
        panel.sharey(panels[place % tasks])
        for method, colour in colours.items():
            returns = [float(settings[key][method][1]["return"]) for key in keys]
            panel.plot([key[2] for key in keys], returns, "o-", color=colour)
        panel.set_xticks([key[2] for key in keys])
    plotting.legend(drawn, {method: {"color": colour} for method, colour in colours.items()})
    return drawn
