"""From a logged file to a diagnosis and corrected rewards. docs/audit.md describes its use.

The log is cut into blocks, which are dealt into folds. MRC gives each row's expected value, from a fit to the other
folds. Quick fits first try the rewards one and two rows up and down, and a shift is accepted if MRC's error then falls
by 30%. `auto`'s detectors then examine up to 100,000 rows, and their repairs are made on all. Episodes are taken to end
early if their lengths differ.
"""
