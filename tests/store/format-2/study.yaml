# The store beside this file was written in format 2 and must never be regenerated.
# Seed 0 is finished. Seed 1 has a checkpoint halfway.
seeds: 2
base:
  env: Pendulum-v1
  reward_range: [-17, 0]
  env_steps: 2000
  evaluation: {episodes: 2}
  keep_states: 10
  normalize: true
  perturbation: {type: gcm, bins: 4, rate: 0.3}
axes:
  method:
    PPO:
      algorithm: {type: ppo, hidden: [4], train_batch_size: 1000, policy_steps: 2, value_steps: 2}
      corrector: {type: gdrc, hidden: [4], candidates: [2, 4], steps: 2}
    ADER:
      algorithm: {type: ader, hidden: [4], warmup_steps: 500, train_every: 100, gradient_steps: 2}
      corrector: {type: re, hidden: [4], steps: 2}
