"""Whether noisy rewards alone justify MRC's correction."""

from robust_rllib.rewards.mrc.model import Model

_MOST_UNEVEN = 0.2
_LEAST_EXPLAINED = 0.5  # of all misses, by the rate on the most predictable transitions


def objection(model: Model | None) -> str | None:
    """Why the rewards should be left alone, if they should."""
    if model is None:
        return "there is nothing to go on"
    findings, rate = model.findings, model.gate.noise_rate
    if findings.binary:
        return "the rewards are successes and failures, and without trusted ones a false one looks like luck"
    if findings.shifts:
        return "only trusted rewards can show which level is right"
    if not model.comb.sharp:
        return "the scatter depends on the transition, so it may be true" if findings.uneven > _MOST_UNEVEN else None
    if not rate:
        return "nothing shows a reading to be wrong. A fault on some transitions only would look like a true reward"
    if rate < _LEAST_EXPLAINED * findings.missed:
        return "most odd readings are on some transitions only, and may be true rewards"
    return None
