"""Live code: the classes and environments that a notebook or a script defines, and that no other process can import.

`names` finds them, `description` takes their fingerprints, and a `parcel` takes them to other processes.
"""

from robust_rllib.spec.live_code.names import name_of

__all__ = ["name_of"]
