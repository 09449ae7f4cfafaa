"""Numbers and users' labels as text, the same in the terminal and in reports."""

import math
import statistics
import unicodedata
from collections.abc import Iterable, Sequence

MAX_DECIMALS = 6  # beyond that, zeros are hard to count
MAX_NAMED = 3
_LONG = 1e15
_ROUNDING = 1e-14  # values that differ by less than this share of themselves differ by rounding alone
_SIGN_DECIMALS = 2  # how many more an interval may take, to show on which side of zero an end lies
#: The characters of an exponent, and their raised forms.
SUPERSCRIPTS = dict(zip("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", strict=True))


def plain(label: object) -> str:
    """A label on one line, with its control characters spelt out so that no terminal or file format obeys them."""
    return "".join(
        character.encode("unicode_escape").decode() if unicodedata.category(character)[0] == "C" else character
        for character in str(label)
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], joint: str = "and") -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {joint} {names[-1]}"


def at_most(limit: int, names: Sequence[str], rest: str = "others") -> list[str]:
    """The first names, and how many more there are. A single further name takes no more room than its count."""
    more = len(names) - limit
    return list(names) if more < 2 else [*names[:limit], f"{more} {rest}"]


def some(names: Iterable[str], limit: int = MAX_NAMED, joint: str = "and") -> str:
    """Each name once, as in "A, B, C and 4 others"."""
    return listed(at_most(limit, list(dict.fromkeys(names))), joint)


def decimals_for(*values: float) -> int:
    """Three significant digits of the largest value, and enough that no other is rounded to zero."""
    magnitudes = [math.floor(math.log10(abs(value))) for value in values if 0 < abs(value) < math.inf] or [0]
    return max(0, 2 - max(magnitudes), -min(magnitudes))


def significant(value: float, digits: int, sign: str = "") -> str:
    """With up to so many digits. A tiny or a huge value gets a power of ten, written as a journal prints it."""
    mantissa, _, exponent = f"{value:{sign}z.{digits}g}".partition("e")
    if not exponent:
        return mantissa
    if 0 < int(exponent) < MAX_DECIMALS:
        return f"{float(f'{mantissa}e{exponent}'):{sign}.0f}"
    return f"{mantissa}×10{''.join(SUPERSCRIPTS[each] for each in str(int(exponent)))}"


def rounded(value: float, decimals: int, sign: str = "") -> str:
    """With a power of ten in place of many decimals or digits, and no more than six digits then. Zero is never -0."""
    if not abs(value) < _LONG:
        return significant(value, 6, sign)
    if decimals <= MAX_DECIMALS:
        return f"{value:{sign}z.{decimals}f}"
    digits = decimals + 1 + math.floor(math.log10(abs(value) or 1))
    return significant(value, min(max(digits, 1), 6), sign)


def number(value: float, sign: str = "") -> str:
    return rounded(value, decimals_for(value), sign)


def with_interval(value: float, low: float, high: float, sign: str = "") -> str:
    decimals = decimals_for(max(abs(low), abs(high)), high - low)
    # A reader looks for zero in an interval, so an end that is close to it is not rounded to it.
    more = range(decimals, min(decimals + _SIGN_DECIMALS, MAX_DECIMALS) + 1)
    decimals = next((each for each in more if all(round(end, each) for end in (low, high) if end)), decimals)
    return f"{rounded(value, decimals, sign)} [{rounded(low, decimals)}, {rounded(high, decimals)}]"


def mean_of_estimates(estimates: Sequence[tuple[float, float, float]]) -> tuple[float, float, float]:
    """Of values with their intervals, from independent samples. Each side's reaches add as standard errors do."""
    mean = statistics.fmean(value for value, _, _ in estimates)
    below = math.hypot(*(value - low for value, low, _ in estimates)) / len(estimates)
    above = math.hypot(*(high - value for value, _, high in estimates)) / len(estimates)
    return mean, mean - below, mean + above


def standard_error(values: Sequence[float]) -> float | None:
    """Of the mean. One value has none."""
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None


def mean_and_error(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return "-"
    mean, error = statistics.fmean(known), standard_error(known)
    if error is None:
        return number(mean)
    error *= error > _ROUNDING * abs(mean)
    decimals = decimals_for(max(abs(mean), error), error)
    return f"{rounded(mean, decimals)} ± {rounded(error, decimals)}"
