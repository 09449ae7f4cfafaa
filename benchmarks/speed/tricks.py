"""How to switch off each trick of networks/shortcuts.py, to see what it earns."""

import math
import os
import pkgutil

from robust_rllib.networks.shortcuts import plain_step

VARIABLE = "SPEED_WITHOUT"
#: For each trick: the module, the name in it, and what takes its place.
TRICKS = {
    "one-pass": ("mlp", "in_one_pass", lambda net, inputs: None),
    "blocks": ("shortcuts", "SMALL_PRODUCT", 0),
    "dead-units": ("shortcuts", "FEWEST_WEIGHTS", math.inf),
    "lean-adam": ("shortcuts", "step", plain_step),
}


def switch_off_as_asked():
    if trick := os.environ.get(VARIABLE):
        module, name, plain = TRICKS[trick]
        setattr(pkgutil.resolve_name(f"robust_rllib.networks.{module}"), name, plain)
