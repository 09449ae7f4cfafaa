# The store beside this file was written in format 5 and must never be regenerated.
# Seed 0 is finished. Seed 1 has a checkpoint halfway.
seeds: 2
keep_checkpoints: true
base:
  env: Pendulum-v1
  env_steps: 2000
  normalize: true
  evaluation: {episodes: 2, every: 1000, keep_best: true}
  perturbation: {type: gaussian, sigma: 1}
axes:
  method:
    PPO:
      algorithm: {type: ppo, hidden: [4], train_batch_size: 1000, policy_steps: 2, value_steps: 2}
    DDPG:
      algorithm: {type: ddpg, hidden: [4], warmup_steps: 500, train_every: 100, gradient_steps: 2, buffer_capacity: 1100}
      corrector: {type: gdrc, hidden: [4], candidates: [2, 4], steps: 2}
