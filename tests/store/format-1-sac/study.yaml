# The store beside this file was written in format 1 and must never be regenerated.
# Seed 0 is finished. Seed 1 has a checkpoint halfway.
seeds: 2
base:
  env: Pendulum-v1
  env_steps: 2000
  evaluation: {episodes: 2}
  keep_states: 10
  algorithm: {type: sac, hidden: [4, 3], train_every: 100, gradient_steps: 2}
axes:
  checkpoint:
    trained: {algorithm: {warmup_steps: 500}}
    warming up: {algorithm: {warmup_steps: 1500}}
