"""The kinds of policy. Reports read them without Gymnasium."""

from typing import Literal

#: How the network's outputs become a choice:
#: gaussian: the mean; `noise` is the standard deviation (PPO).
#: softmax: logits, for each entry of an action in turn (PPO).
#: greedy: Q-values; `noise` is the chance of a random action (DQN).
#: tanh: squashed to [-1, 1]; `noise` is the standard deviation added after that (TD3).
#: tanh_gaussian: a mean and a log standard deviation; the sample is squashed (SAC).
Head = Literal["gaussian", "softmax", "greedy", "tanh", "tanh_gaussian"]

SQUASHED_HEADS = ("tanh", "tanh_gaussian")
#: They tell a policy of PPO's, or of any subclass, which is scored on its samples.
SAMPLED_HEADS = ("gaussian", "softmax")
