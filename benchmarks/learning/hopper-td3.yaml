# The start of laptop-ader's TD3, to set beside SBX's (benchmarks/learning/td3_peer.py).
# SBX moves its target networks after every update, and TD3's paper after every second. Twice the tau makes up for that.
seeds: 3
base:
  env: Hopper-v5
  env_steps: 100_000
  algorithm: {type: td3}
  evaluation: {episodes: 10, every: 10_000}
axes:
  method:
    TD3: {}
    TD3 with tau 0.01: {algorithm: {tau: 0.01}}
report: {compare: method, baseline: TD3, last_evaluations: 5}
