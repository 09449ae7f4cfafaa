"""The modal reward critic, MRC: this project's own corrector.

Write x for a transition (s, a, s', s' - s) and y for its reading, both standardised. MRC learns in four steps:

- `regressor` fits f(x), a small network plus a sparse trend, to minimise -mean log D(y - f(x)). D is a smoothed
  histogram of those residuals, which is learnt along with f. It becomes a comb under a confusion matrix, a spike over a
  floor under replaced readings, and a bell under Gaussian noise. The loss has local optima, so the fit is tried from
  several starts. `trees` add the steps that a network cannot fit.
- `residuals` finds the sharp peaks of D, its teeth. A wrong tooth can be the tallest for some rewards, but seldom for
  all. So the true one is the tall tooth whose worst share, over low and high rewards, is largest.
- A reading on a sharp tooth is moved back by that tooth's offset, and so keeps its own detail. Any other becomes f(x).
- `classifier` spares the outliers that are true rewards, such as a goal's bonus. If outliers are more frequent on
  episodes' last steps, all of those are spared too.

It trains on the latest 16,000 rows and a uniform sample of as many older ones, and rests while its fit holds. If the
loss stays high after a fresh fit, the reward's function has changed, and it forgets the earlier rows.

These are its limits:

- The mode is not the mean, so chance that every transition has is erased.
- The truth must be the most frequent reading at most levels of reward. Otherwise all are off by whole bins.
- Drift stays, and may be made worse, since f lags behind it.
- Noise on under 0.5% of the rewards, or on some transitions only, is left, as it may be a bonus.
- A rare reward under noise has to be learnt first, which can take 16,000 rows.
- With hundreds of inputs on a few thousand rows, it may change clean rewards.
- A step along no single input, such as InvertedDoublePendulum's fall, is fitted badly, and is left as it was read.
"""

from robust_rllib.rewards.correctors.mrc.corrector import MRC

__all__ = ["MRC"]
