"""The kinds of fault, with a detector for each. `auto` and `audit` both run them.

Without trusted rewards, a reading is changed only if it bears a fault's own signature, or if the change cannot alter
which behaviour is best. `harmless` has that test, and docs/methods.md says what follows from it.

Some rules win no case in `benchmarks/correctors/fault_rules.py`, and stay for another reason. Those on flat rewards,
early endings, large payouts and lopsided outliers guard the best behaviour, at a small cost in error. Those on drift
and stretches keep a real sensor's surges from being taken for spikes. The bounds on a filling and the rule on thin
tails keep the fit's own errors from replacing clean readings.
"""
