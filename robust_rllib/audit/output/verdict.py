"""An audit's findings, as sentences and as summary.json."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from robust_rllib.audit.analysis.faults import SUSPECT, Faults
from robust_rllib.audit.analysis.trusted_rewards import FEWEST_MEASURED, Checks, MeasuredError, are_on_last_rows
from robust_rllib.audit.auditing import Result
from robust_rllib.audit.output.next_step import NextStep
from robust_rllib.reporting.text import counted, listed, significant
from robust_rllib.rewards.checks.sample import FEWEST_ROWS, MAX_ROWS
from robust_rllib.rewards.checks.selection import AS_READ, Method
from robust_rllib.rewards.checks.true_return import Interval
from robust_rllib.rewards.faults.detector import Kind
from robust_rllib.rewards.faults.findings import DETECTORS
from robust_rllib.store.files import FORMAT_VERSION
from robust_rllib.version import VERSION

NAMES = {kind: detector.name for kind, detector in DETECTORS.items()} | {
    Kind.ODD: "odd readings",
    Kind.OTHER: "errors that only trusted rewards show",
}
_MAX_LEVELS = 50  # a reward with no more values is coarse
_WELL_EXPLAINED = 0.85
_MANY_KEPT = 0.03
_PINNED = 0.05  # of the readings, at one value


Verdict = Literal["shifted", "unexplained", "faulty", "drifting", "doubtful", "clean"]


class Summary(TypedDict):
    """What an audit's summary.json holds."""

    #: The version of this layout.
    format: int
    #: The release that wrote it.
    robust_rllib: str
    #: The log's name.
    log: str
    #: The audit's seed.
    seed: int
    #: The columns that had each role.
    columns: dict[str, str | list[str] | None]
    #: `faulty` means that some readings are wrong, and `shifted` that each is logged a row or two from its step.
    #: `drifting` means drift and no other fault. `unexplained` means that the inputs explain under 20% of the variance.
    #: `doubtful` means that no fault is certain, but some readings look like one or the inputs explain under 85%.
    #: `clean` means none of these.
    verdict: Verdict
    #: The verdict in words.
    headline: str
    #: The sentences that follow it.
    details: list[str]
    #: The notes.
    notes: list[str]
    #: How many rows the log has.
    rows: int
    #: How many have a suspicion above 0.5.
    suspect_rows: int
    #: In how many `corrected_reward` differs from the log.
    changed_rows: int
    #: By how many rows each reward came after its step.
    shift: int
    #: The share of the sound readings' variance that the inputs explain.
    explained: float
    #: Those readings' root mean squared distance from their expected values.
    scatter: float
    #: For each kind of fault, its `rows` and their `share`.
    faults: dict[str, dict[str, float]]
    #: The `count` of trusted rewards, and the `method` that they chose.
    trusted: dict[str, int | str | None]
    #: With trusted rewards, the `wrong_share` by the random rows, the `tolerance` and the counts. An interval has a
    #: `value`, a `low` and a `high`. The share's is Clopper and Pearson's, widened for skipped rows.
    checks: dict[str, Any] | None
    #: With 20 random rows or more, the mean absolute error of the `logged` and of the `corrected` rewards. It allows
    #: for two unseen errors as large as the reward's range.
    error: dict[str, Any] | None


def percent(share: float) -> str:
    """Never rounded to none, or to all."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    return "over 99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def _changed(result: Result) -> int:
    logged, corrected = result.parsed.logged, result.faults.corrected
    return int(np.sum((corrected != logged) & ~(np.isnan(corrected) & np.isnan(logged))))


def _kept_share(faults: Faults) -> float:
    return float(np.mean(faults.kept_misses))


def _doubts(result: Result) -> list[str]:
    """What was left alone, and why. Trusted rewards that chose a method have settled that."""
    is_settled = result.method and not are_on_last_rows(result.parsed.trusted, result.parsed.steps.ends)
    left = [] if is_settled else result.faults.findings.doubts
    doubts = [f"{each.advice} That concerns {percent(each.share)} of the readings." for each in left]
    return [*doubts, result.parsed.doubt] if result.parsed.doubt and not is_settled else doubts


def _are_wrong(checks: Checks | None) -> bool:
    return bool(checks and checks.random_wrong + checks.other_wrong)


def _finding(result: Result) -> tuple[Verdict, str]:
    """What the audit can point to, row by row."""
    faults = result.faults
    if result.shift:
        side = "below" if result.shift > 0 else "above"
        steps, rows = ("one step", "a row") if abs(result.shift) == 1 else ("two steps", "two rows")
        return "shifted", f"The rewards are shifted by {steps}: each is logged {rows} {side} its transition."
    learnt = result.method is not None and (result.method.window or result.method.may_erase_rare_rewards)
    found = set(map(Kind, np.unique(faults.kinds))) - {Kind.SOUND, Kind.ODD}
    if not faults.is_explained and found <= {Kind.MISSING, Kind.DRIFT, Kind.OTHER}:
        fate = "only the trusted rewards correct it" if learnt else "it is left alone"
        return "unexplained", f"The inputs do not explain the reward, so {fate}."
    if found == {Kind.DRIFT}:
        return "drifting", f"The reward drifts: {np.sum(faults.kinds == Kind.DRIFT):,} readings share a lasting offset."
    if found:
        suspect = np.sum((faults.kinds != Kind.SOUND) & (faults.kinds != Kind.NOISE))
        parts = []
        if suspect:
            parts.append(f"{suspect:,} of {len(faults.kinds):,} readings {'is' if suspect == 1 else 'are'} suspect")
        if Kind.NOISE in found:
            parts.append(f"{'the rest have' if suspect else 'every reading has'} plain noise")
        opening = "By the audit's own search," if _are_wrong(result.checks) else "The reward is faulty:"
        return "faulty", f"{opening} {', and '.join(parts)}."
    if _are_wrong(result.checks):
        return "faulty", "The audit's own search finds no certain fault."
    if (
        _doubts(result)
        or Kind.ODD in faults.kinds
        or faults.explained < _WELL_EXPLAINED
        or _kept_share(faults) > _MANY_KEPT
    ):
        return "doubtful", "No fault is certain, but the log cannot be called clean."
    return "clean", "No fault was found."


def _shown_by(checks: Checks) -> str:
    """Only the random rows speak for the whole log."""
    if not (share := checks.wrong_share):
        wrong, rows = checks.random_wrong + checks.other_wrong, checks.random_rows + checks.other_rows
        return (
            f"The checks found {wrong:,} of {counted(rows, 'reading')} wrong. It takes {FEWEST_MEASURED} rows drawn at "
            "random to tell the share in the whole log."
        )
    others = (
        f" They also found {checks.other_wrong:,} of {counted(checks.other_rows, 'other row')} wrong, which were not "
        "drawn at random."
    )
    return (
        f"The checks show that {percent(share.value)} of the readings are wrong (95% interval {percent(share.low)} to "
        f"{percent(share.high)}): {checks.random_wrong:,} of {checks.random_rows:,} random rows."
        f"{others if checks.other_rows else ''}"
    )


def _verdict(result: Result) -> tuple[Verdict, str, list[str]]:
    """Its name, the headline, and what follows that. A count of suspects never stands beside the checks' share."""
    verdict, finding = _finding(result)
    if not (checks := result.checks):
        return verdict, finding, []
    tolerance = significant(checks.tolerance, 2)
    meaning = f"A checked reading is wrong if it is missing, or over {tolerance} from its true reward."
    if verdict == "faulty" and _are_wrong(checks):
        return verdict, _shown_by(checks), [meaning, finding]
    return verdict, f"{_shown_by(checks)} {finding}", [meaning]


def _interval(interval: Interval) -> str:
    return "{} [{}, {}]".format(*(significant(each, 3) for each in interval))


def _of_trusted(result: Result) -> list[str]:
    count, method, error = np.sum(~np.isnan(result.parsed.trusted)), result.method, result.error
    if not count:
        return ["No reading has been checked against its true reward, and a steady bias does not show without that."]
    used = f"Each stands for its own row, but it takes {FEWEST_ROWS} to learn about the others"
    if method:
        fitted = f"{MAX_ROWS:,} of them" if count > MAX_ROWS else "them"
        used = (
            f"Each goes into corrected_reward for its own row. For the others, what fits {fitted} best is {method.name}"
        )
        used += " as they are" * (method == Method(AS_READ))
    lines = [f"The audit was given {counted(count, 'trusted reward')}. {used}."]
    if error is None:
        return [
            *lines,
            f"The error is not measured. That takes the first {FEWEST_MEASURED} or more rows of to_check.csv, "
            "or a random sample declared with --trusted-random.",
        ]
    logged = f"{_interval(error.logged)} as logged, and " if error.logged else ""
    return [
        *lines,
        f"By {error.sample_rows:,} random rows, the mean absolute error is {logged}{_interval(error.corrected)} after "
        "correction. Brackets hold 95% intervals, whose upper ends allow for rare, large errors in the other rows.",
    ]


def _details(result: Result) -> list[str]:
    faults, lines = result.faults, []
    shares = {name: np.mean(faults.kinds == kind) for kind, name in NAMES.items()}
    if found := [f"{name} ({percent(share)})" for name, share in shares.items() if share]:
        lines.append(f"The audit found {listed(found)}.")
    if faults.is_explained:
        lines.append(
            f"The inputs explain {percent(faults.explained)} of the variance of the readings that are not far off, "
            f"and leave a scatter of {significant(faults.scatter, 3)}."
        )
        if faults.explained < _WELL_EXPLAINED and Kind.NOISE not in faults.kinds:
            lines.append("That scatter may be noise, or come of an input that is not logged, or of too few rows.")
        if (kept := _kept_share(faults)) > _MANY_KEPT:
            lines.append(
                f"{percent(kept).capitalize()} of the readings are far off where the reward is hard to predict, and "
                "were taken for true."
            )
    else:
        lines.append("Check that every input that it depends on is given.")
    if Kind.NOISE in faults.kinds and not result.method:
        lines.append("The noise may be luck in the true reward. If so, corrected_reward is that reward's mean.")
    lines += _doubts(result)
    empty = np.isnan(faults.corrected).sum()
    lines.append(
        f"The column corrected_reward differs from the log in {counted(_changed(result), 'row')}"
        f"{f', and is empty in {empty:,}' if empty else ''}."
    )
    return lines + _of_trusted(result)


def _taken_for_true(result: Result) -> list[str]:
    """What a model learns as readily from a faulty sensor as from a sound one."""
    faults, readings, notes = result.faults, result.readings, []
    kept = faults.corrected == readings
    values, counts = np.unique(readings[kept], return_counts=True)
    if len(values) > _MAX_LEVELS and (share := counts.max() / len(readings)) > _PINNED:
        notes.append(
            f"{percent(share)} of the readings are exactly {significant(values[counts.argmax()], 7)}, and were taken "
            "for true. Check that the sensor is not saturated or dead there."
        )
    unchecked = kept & np.isnan(result.parsed.trusted)
    if len(rows := faults.unusual_endings[unchecked[faults.unusual_endings]]):
        notes.append(
            f"The last reading of {counted(len(rows), 'episode')} is far from what such a step usually gets, and was "
            f"kept as a true bonus or penalty. The furthest is {significant(readings[rows[0]], 7)}, in row "
            f"{result.parsed.rows[rows[0]]}. If this task pays nothing special at an episode's end, they are spikes."
        )
    return notes


def _notes(result: Result) -> list[str]:
    notes, roles = list(result.parsed.notes), result.roles
    if lacking := np.sum(~result.parsed.steps.complete):
        notes.append(f"The audit did not judge {counted(lacking, 'row')} in which an input is missing.")
    notes += _taken_for_true(result)
    if roles.episode is None and not roles.next_observations:
        notes.append("The log was read as one episode. If it has more, give --episode.")
    return notes


def _as_json(measured: Checks | MeasuredError | None) -> dict[str, Any] | None:
    if measured is None:
        return None
    return {key: value._asdict() if isinstance(value, Interval) else value for key, value in vars(measured).items()}


def summary_of(result: Result) -> Summary:
    faults, roles, names = result.faults, result.roles, result.log.columns
    verdict, headline, lead = _verdict(result)
    counts = np.bincount(faults.kinds, minlength=len(Kind))
    return {
        "format": FORMAT_VERSION,
        "robust_rllib": VERSION,
        "log": result.log.name,
        "seed": result.request.seed,
        "columns": {
            "reward": names[roles.reward],
            "episode": None if roles.episode is None else names[roles.episode],
            **{
                role: [names[index] for index in getattr(roles, role)]
                for role in ("observations", "actions", "next_observations", "trusted")
            },
        },
        "verdict": verdict,
        "headline": headline,
        "details": [*lead, *_details(result)],
        "notes": _notes(result),
        "rows": len(faults.kinds),
        "suspect_rows": int(np.sum(faults.suspicion > SUSPECT)),
        "changed_rows": _changed(result),
        "shift": result.shift,
        "explained": faults.explained,
        "scatter": faults.scatter,
        "faults": {
            kind.name.lower(): {"rows": int(counts[kind]), "share": float(counts[kind] / counts.sum())}
            for kind in NAMES
        },
        "trusted": {
            "count": int(np.sum(~np.isnan(result.parsed.trusted))),
            "method": result.method.name if result.method else None,
        },
        "checks": _as_json(result.checks),
        "error": _as_json(result.error),
    }


def verdict_lines(summary: Summary, next_step: NextStep, more: Sequence[str] = ()) -> list[str]:
    details, notes = (f"  {line}" for line in summary["details"]), (f"Note: {note}" for note in summary["notes"])
    command = [f"  {next_step.command}"] if next_step.command else []
    return [summary["headline"], *details, *notes, *more, next_step.text, *command]
