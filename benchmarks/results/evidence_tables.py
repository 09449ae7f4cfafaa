"""This project's own comparisons, from committed trials: unseen tasks, the ablation, and TD3 beside a peer."""

import statistics

from benchmarks.results.committed import column, experiment_of, markdown, mean_of, measured, outdated_mark, rows_of
from robust_rllib.reporting.figures import plotting
from robust_rllib.reporting.intervals import Bootstrap, mean_difference
from robust_rllib.reporting.results import grouped
from robust_rllib.reporting.text import mean_and_error, number
from robust_rllib.spec.seeding import stream

UNSEEN = "unseen-tasks"
NOISES = {"clean": "None", "dropout": "Dropouts", "heavy_tail": "Spikes", "drift": "Drift"}
GAIN, LOSS = "\N{BLACK UP-POINTING TRIANGLE}", "\N{BLACK DOWN-POINTING TRIANGLE}"
EXTRA_TASK = "Pusher"


def _method(measured_cell):
    return measured_cell[0].labels["method"]


def _task(measured_cell):
    return measured_cell[0].labels.get("task")


def _noise(measured_cell):
    return NOISES[measured_cell[0].setting.perturbation.type]


def _against(rows, baseline):
    difference = mean_difference(column(rows, "return"), column(baseline, "return"))
    if difference.low is None:
        return ""
    return f" {GAIN}" if difference.low > 0 else f" {LOSS}" if difference.high < 0 else ""


def unseen_returns():
    cells = measured(UNSEEN)
    table = [["Task", "Noise", *grouped(cells, _method)]]
    for (task, noise), row in grouped(cells, lambda each: (_task(each), each[0].labels["noise"])).items():
        baseline = row[0][1]
        texts = (
            mean_and_error(column(rows, "return")) + _against(rows, baseline) + outdated_mark(rows) for _, rows in row
        )
        table.append([task, noise, *texts])
    return markdown(table)


def _means(cells, chosen=lambda each: True, measure="return"):
    """Each method's mean over the chosen settings, on a report's scale and with its intervals."""
    tasks = grouped(cells, _task)
    values = {task: [value for _, rows in each for value in column(rows, measure)] for task, each in tasks.items()}
    ends = {task: (min(each), max(each)) if len(tasks) > 1 else (0, 1) for task, each in values.items()}

    def scores(task, rows):
        low, high = ends[task]
        return {int(row["seed"]): (float(row[measure]) - low) / (high - low) for row in rows}

    return {
        method: Bootstrap(
            [[scores(task, rows) for _, rows in each] for task, each in grouped(own, _task).items()],
            stream(0, "bootstrap"),
            normalised=len(tasks) > 1,
        ).mean()
        for method, own in grouped(filter(chosen, cells), _method).items()
    }


def _headings(cells):
    methods = grouped(cells, _method).items()
    return [method + outdated_mark([row for _, rows in own for row in rows]) for method, own in methods]


def _leads(means):
    """Over the first method."""
    first, *others = means.values()
    return ["", *((each - first).estimate().text("+") for each in others)]


def unseen_summary():
    cells = measured(UNSEEN)
    table = [["Noise", *_headings(cells)]]
    for noise in NOISES.values():
        means = _means(cells, lambda each, noise=noise: _noise(each) == noise)
        table.append([noise, *(f"{each.value:.2f}" for each in means.values())])
    leads = _leads(_means(cells, lambda each: _noise(each) != NOISES["clean"]))
    return markdown([*table, ["Gain under noise", *leads]])


def unseen_figure(name):
    cells = measured(name)
    tasks, methods = grouped(cells, _task), list(grouped(cells, _method))
    colours = dict(zip(methods, [plotting.BASELINE_COLOUR, *plotting.PALETTE], strict=False))
    figure, panels = plotting.panels(list(tasks), "", "Return on the clean reward", columns=2, height=2.2)
    for panel, members in zip(panels, tasks.values(), strict=True):
        for each in members:
            place = [*NOISES.values()].index(_noise(each)) + 0.14 * (methods.index(_method(each)) - len(methods) // 2)
            returns, colour = column(each[1], "return"), colours[_method(each)]
            panel.plot([place] * len(returns), returns, "o", color=colour, markersize=2.5, alpha=0.5)
            panel.plot(place, statistics.fmean(returns), "_", color=colour, markersize=9, markeredgewidth=2.2)
        panel.set_xticks(range(len(NOISES)), NOISES.values())
    plotting.legend(figure, {method: {"color": colour} for method, colour in colours.items()})
    return figure


def overall(name):
    """Over all settings of one task, by the report's score and by the last policy's."""
    cells, table = measured(name), []
    for title, measure in (("Last evaluations", "return"), ("Last policy alone", "return.last_policy")):
        means = _means(cells, measure=measure)
        table += [[f"**{title}**", *(each.estimate().text() for each in means.values())], ["Lead", *_leads(means)]]
    return markdown([["", *_headings(cells)], *table])


def equal_footing():
    def case(row):
        tasks = EXTRA_TASK if row["task"] == EXTRA_TASK else "The paper's tasks"
        return f"{tasks}, {row['noise'].removeprefix('GCM, ')}"

    measurements = rows_of("equal-footing")
    table = [["Method", "Given, with all above it", *grouped(measurements, case)]]
    for (method, given), rows in grouped(measurements, lambda row: (row["method"], row["given"])).items():
        errors = (
            f"{mean_of(each, 'reward_error'):.3f} ({mean_of(each, 'last_fifth'):.3f})"
            for each in grouped(rows, case).values()
        )
        table.append([method, given.capitalize(), *errors])
    return markdown(table)


def td3_beside_sbx(name):
    experiment = experiment_of(name)
    steps, count = experiment.cells[0].setting.env_steps, experiment.document.report.last_evaluations
    curves = grouped((row for row in rows_of("hopper-sbx") if int(row["env_steps"]) <= steps), lambda row: row["seed"])
    returns = {cell.labels["method"] + outdated_mark(rows): column(rows, "return") for cell, rows in measured(name)}
    returns["SBX's TD3"] = peer = [mean_of(curve[-count:]) for curve in curves.values()]
    table = [["", "Return", "Each seed", "Less SBX's"]]
    for method, each in returns.items():
        gap = "" if each is peer else mean_difference(each, peer).text("+")
        table.append([method, mean_and_error(each), ", ".join(map(number, each)), gap])
    return markdown(table)
