seeds: 1
base:
  env: "docking:Docking-v0"
  env_steps: 30_000
  algorithm: {type: ppo, train_batch_size: 1000, policy_steps: 20, value_steps: 20, lr: 0.001, gamma: 0.95}
  corrector: {type: checks}
  trusted: {budget: 100, per: episode, rounds: 5}
