# robust-rllib run examples/water_tank.yaml
seeds: 3
base:
  env: "water_tank:WaterTank-v0"
  true_reward: true_reward
  env_steps: 60_000
  algorithm: {type: ppo, gamma: 0.9, train_batch_size: 2000}
