"""A corrector on plain arrays, without Ray."""

import numpy as np

from robust_rllib import AutoCorrector, Transitions

rng = np.random.default_rng(0)
corrector = AutoCorrector(seed=0)
for _ in range(8):
    states, actions = rng.normal(size=(2000, 3)), rng.normal(size=(2000, 1))
    clean = np.sin(states[:, 0]) - 0.1 * actions[:, 0] ** 2
    observed = np.where(rng.random(2000) < 0.3, rng.uniform(-5, 5, 2000), clean)
    batch = Transitions(states, actions, states + actions, observed)
    corrector.update(batch)

print(f"error before: {np.abs(observed - clean).mean():.3f}")
print(f"error after: {np.abs(corrector.correct(batch) - clean).mean():.3f}")
