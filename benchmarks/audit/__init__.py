"""How well and how fast `audit` finds the faults in a log."""
