"""Committed trials beside the published returns."""

import math
import statistics

from benchmarks.results.committed import column, markdown, mean_of, measured, outdated_mark
from robust_rllib.reporting.figures import plotting
from robust_rllib.reporting.published import published_for
from robust_rllib.reporting.results import grouped
from robust_rllib.reporting.text import mean_and_error, standard_error
from robust_rllib.spec.trial import describe

PAPER_STEPS = {"ppo": 2_000_000, "ddpg": 150_000, "dqn": 50_000}
CLEAN = "clean PPO"
MARK = "\N{DAGGER}"


def is_far(returns, published):
    """Over two combined standard errors apart. A single seed is given the published seeds' spread."""
    theirs = float(published.standard_error)
    ours = standard_error(returns) if len(returns) > 1 else theirs * math.sqrt(int(published.seeds))
    return abs(statistics.fmean(returns) - float(published.mean)) > 2 * math.hypot(ours, theirs)


def entries(cell, rows, clean):
    """One method's column in one setting, by the name of the line. `clean` is the cell and rows of clean PPO."""
    returns, published = column(rows, "return"), published_for(cell.setting)
    lines = {"Here": mean_and_error(returns) + outdated_mark(rows)}
    if published:
        lines["Published"] = " ± ".join(filter(None, [published.mean, published.standard_error]))
        same_budget = cell.setting.env_steps == PAPER_STEPS[cell.setting.algorithm.type]
        if same_budget and published.standard_error and is_far(returns, published):
            lines["Here"] += f" {MARK}"
    if clean and cell is not clean[0]:
        share = f"{statistics.fmean(returns) / mean_of(clean[1]):.0%}"
        if published:
            share += f" ({float(published.mean) / float(published_for(clean[0].setting).mean):.0%})"
        lines["Of clean (published)"] = share
    if None not in (errors := column(rows, "reward_error")):
        lines["Reward error"] = f"{statistics.fmean(errors):.3f}"
    return lines


def returns_table(*names):
    cells = [each for name in names for each in measured(name)]
    methods = sorted(dict.fromkeys(cell.labels["method"] for cell, _ in cells), key=lambda method: method == CLEAN)
    settings = grouped(cells, lambda each: describe({k: v for k, v in each[0].labels.items() if k != "method"}))
    table = [["", "", *methods]]
    for setting, members in settings.items():
        clean = next((each for each in members if each[0].labels["method"] == CLEAN), None)
        columns = {cell.labels["method"]: entries(cell, rows, clean) for cell, rows in members}
        for number, line in enumerate(dict.fromkeys(line for lines in columns.values() for line in lines)):
            title = f"**{setting.replace('=', ' ')}**" if setting and not number else ""
            table.append([title, line, *(columns.get(method, {}).get(line, "") for method in methods)])
    return markdown(table)


def return_against_rate(name):
    """A panel for each kind of noise, with a line through each method's means and a dot for every seed."""
    cells = measured(name)
    methods = list(dict.fromkeys(cell.labels["method"] for cell, _ in cells))
    colours = dict(zip(methods, [plotting.BASELINE_COLOUR, *plotting.PALETTE], strict=False))
    noises = grouped(cells, lambda each: ", ".join(filter(None, [each[0].setting.env, each[0].labels.get("noise")])))
    figure, panels = plotting.panels(list(noises), "Noise rate", "Return on the clean reward", height=2.6)
    for panel, members in zip(panels, noises.values(), strict=True):
        panel.sharey(panels[0])
        for method, line in grouped(members, lambda each: each[0].labels["method"]).items():
            rates = [cell.labels["perturbation.rate"] for cell, _ in line]
            returns = [column(rows, "return") for _, rows in line]
            panel.plot(rates, [statistics.fmean(each) for each in returns], color=colours[method])
            beside = [rate + 0.004 * (methods.index(method) - len(methods) // 2) for rate in rates]  # ties stay visible
            panel.plot(beside, returns, "o", color=colours[method], markersize=3, alpha=0.5)
        panel.set_xticks(rates)
    stale = {cell.labels["method"] for cell, rows in cells if outdated_mark(rows)}
    plotting.legend(figure, {each + " (outdated)" * (each in stale): {"color": colours[each]} for each in methods})
    return figure
