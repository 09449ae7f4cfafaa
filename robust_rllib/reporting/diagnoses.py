"""What a cell's trials show of the noise without a clean reward, in the words of the terminal and the report."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence

from robust_rllib.reporting.checks import checks_found, final_sentence
from robust_rllib.reporting.text import mean_of_estimates, number, plain, with_interval
from robust_rllib.rewards.base import size_in_words
from robust_rllib.store.records import Record

ESTIMATE_NOTE = (
    "The estimated return is the true return of the training episodes in the last fifth of training, as the trusted "
    "rewards show it. Its 95% interval is for these trials, and leaves out how seeds differ."
)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _with_seeds(text: str, count: int, records: Sequence[Record]) -> str:
    return text if count == len(records) else f"In {count} of the {len(records)} seeds: {text}"


def noise_found(records: Sequence[Record]) -> str:
    """What most seeds found, and what their trusted rewards showed."""
    found, sentences = [record.diagnosis for record in records if record.diagnosis], []
    for noise, count in Counter(each.noise for each in found).most_common(1):
        alike = [each for each in found if each.noise == noise]
        rate, scatter = _mean(each.noise_rate for each in alike), _mean(each.scatter for each in alike)
        sentences += [_with_seeds(noise, count, records), *size_in_words(rate, scatter, number)]
    if gaps := _mean(record.missing_share for record in records):
        sentences.append(f"{gaps:.1%} of the readings were missing, and were filled in.")
    used = [record.trusted for record in records if record.trusted and not record.checks]
    if checked := sum(each.count for each in used):
        wrong = sum(each.differing for each in used)
        sentences.append(
            f"{wrong / checked:.0%} of the trusted rewards ({wrong:,} of {checked:,}) differ from their reading "
            "by over 1% of the readings' standard deviation."
        )
    return " ".join(sentences)


def methods_used(records: Sequence[Record]) -> str:
    """At the end of training, with that of most seeds first. It is empty for a corrector that makes no choice."""
    counts = Counter(record.diagnosis.method for record in records if record.diagnosis)
    sentences = [_with_seeds(method, count, records) for method, count in counts.most_common()]
    if sentences and any(record.checks and record.checks.corrected for record in records):
        sentences.append("The corrections from the checks come on top of that.")
    return " ".join(sentences)


def rewritten(records: Sequence[Record]) -> str:
    share, size = _mean(each.changed_share for each in records), _mean(each.estimated_noise for each in records)
    if share is None or size is None:
        return ""
    if not size:
        has_learnt = any(each.checks and each.checks.corrected for each in records)
        why = " A policy that has learnt from checks avoids the rewards that they correct." * has_learnt
        return f"In the last fifth of training, no reward was changed.{why}"
    return (
        f"In the last fifth of training, {share:.1%} of the rewards were changed, and the mean change over all rewards "
        f"was {number(size)}."
    )


def estimated_return(records: Sequence[Record]) -> tuple[float, float, float] | None:
    """The mean of the seeds' estimates, with its interval. Their samples are independent."""
    estimates = [each.trusted.estimate for each in records if each.trusted and each.trusted.estimate]
    return mean_of_estimates(estimates) if records and len(estimates) == len(records) else None


def paragraphs(records: Sequence[Record]) -> list[str]:
    """The whole diagnosis of one cell."""
    estimate = f"The estimated return is {estimate_text(records)}." if estimated_return(records) else ""
    found = [checks_found(records), noise_found(records), methods_used(records), rewritten(records)]
    return [plain(each) for each in (*found, estimate, final_sentence(records)) if each]


def estimate_text(records: Sequence[Record]) -> str:
    return with_interval(*estimate) if (estimate := estimated_return(records)) else "-"
