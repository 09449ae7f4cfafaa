"""A user's module, which reaches the nodes in a job's working directory."""

import os
import time
from pathlib import Path

import gymnasium as gym
import ray


class TalliedReacher(gym.Wrapper):
    """Adds a byte to its node's file for every step. It is slow enough to be caught mid-trial, and slower on hold."""

    def __init__(self, tally, pause=0.001, dies_after=None):
        super().__init__(gym.make("Reacher-v5"))
        self.tally, self.pause, self.steps_left = tally, pause, dies_after

    def step(self, action):
        if not ray.is_initialized():  # the driver's check of the environment is no trial's work
            return super().step(action)
        if self.steps_left is not None:
            if not self.steps_left:
                os._exit(1)
            self.steps_left -= 1
        with Path(self.tally, ray.util.get_node_ip_address()).open("ab") as file:
            file.write(b".")
        time.sleep(0.05 if Path(self.tally).with_name("hold").exists() else self.pause)
        return super().step(action)


gym.register("TalliedReacher-v0", lambda **keys: TalliedReacher(**keys))
