"""What a cell's trials show of the noise without a clean reward, in the words of the terminal and the report."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence

from robust_rllib.reporting.text import counted, mean_of_estimates, number, with_interval
from robust_rllib.store.records import Record

ESTIMATE_NOTE = (
    "Estimated return: the true return of the training episodes in the last fifth, from the trusted rewards, "
    "with a 95% interval. The interval is for these trials, and leaves out how seeds differ."
)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _with_seeds(text: str, count: int, records: Sequence[Record]) -> str:
    return text if count == len(records) else f"{text} ({count} of {len(records)} seeds)"


def noise_found(records: Sequence[Record]) -> str:
    """What most seeds found, and what their trusted rewards showed."""
    found, parts = [record.diagnosis for record in records if record.diagnosis], []
    for noise, count in Counter(each.noise for each in found).most_common(1):
        parts.append(_with_seeds(noise, count, records))
        if rate := _mean(each.noise_rate for each in found if each.noise == noise):
            parts.append(f"about {rate:.1%} of readings are off")
        if scatter := _mean(each.scatter for each in found if each.noise == noise):
            parts.append(f"the scatter is about {number(scatter)}")
    if gaps := _mean(record.missing_share for record in records):
        parts.append(f"{gaps:.1%} of readings are missing, and were filled")
    used = [record.trusted for record in records if record.trusted and not record.checks]
    if checked := sum(each.count for each in used):
        parts.append(
            f"{sum(each.differing for each in used):,} of {checked:,} trusted rewards differ from their reading"
        )
    if wrong := sum(record.trusted.differing for record in records if record.trusted and record.checks):
        parts.append(f"{counted(wrong, 'wrong reading')} among those that were checked")
    return "; ".join(parts)


def _method(record: Record) -> str:
    name = record.diagnosis.method if record.diagnosis else (record.setting["corrector"] or {}).get("type") or "none"
    if not (record.checks and record.checks.corrected):
        return name
    return "corrections from the checks" + (
        "" if name.partition(".")[0] in ("none", "checks") else f", on top of {name}"
    )


def methods_used(records: Sequence[Record]) -> str:
    """At the end of training. A corrector that makes no choice goes by its name."""
    counts = Counter(map(_method, records))
    return "; ".join(_with_seeds(name, count, records) for name, count in counts.most_common())


def rewritten(records: Sequence[Record]) -> str:
    share, size = _mean(each.changed_share for each in records), _mean(each.estimated_noise for each in records)
    if share is None or size is None:
        return ""
    words = f"{share:.1%} of rewards, and the mean change in a reading is {number(size)}" if size else "nothing"
    # A policy that has learnt from the checks stays away from the rewards that they correct.
    return f"in the last fifth of training, {words}" if any(each.checks for each in records) else words


def estimated_return(records: Sequence[Record]) -> tuple[float, float, float] | None:
    """The mean of the seeds' estimates, with its interval. Their samples are independent."""
    estimates = [each.trusted.estimate for each in records if each.trusted and each.trusted.estimate]
    return mean_of_estimates(estimates) if records and len(estimates) == len(records) else None


def estimate_text(records: Sequence[Record]) -> str:
    return with_interval(*estimate) if (estimate := estimated_return(records)) else "-"
