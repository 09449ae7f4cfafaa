"""Corrupts a tenth of a log's rewards, in equal parts by five kinds of fault."""

RUN_ROWS = 20


def with_mixed_faults(clean, rng, share=0.1):
    """Markers of -9999, dropouts, spikes of 1 to 10 standard deviations, sign flips, and stuck runs."""
    rewards, draws, each = clean.astype(float), rng.random(len(clean)), share / 5
    marked, dropped, spiked, flipped = (draws // each == kind for kind in range(4))
    rewards[marked], rewards[dropped], rewards[flipped] = -9999, 0, -clean[flipped]
    rewards[spiked] += rng.choice([-1, 1], spiked.sum()) * rng.uniform(1, 10, spiked.sum()) * clean.std()
    for start in rng.integers(len(clean) - RUN_ROWS - 1, size=round(each * len(clean) / RUN_ROWS)):
        rewards[start : start + RUN_ROWS + 1] = clean[start]
    return rewards
