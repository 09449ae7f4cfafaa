# The start of TD3's training on Hopper, to set beside the public curves that docs/results.md names.
seeds: 3
base:
  env: Hopper-v5
  env_steps: 100_000
  algorithm: {type: td3}
  evaluation: {episodes: 10, every: 10_000}
axes:
  method:
    TD3: {}
report: {compare: method, last_evaluations: 5}
