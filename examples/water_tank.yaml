# robust-rllib run examples/water_tank.yaml
seeds: 3
base:
  env: "water_tank:WaterTank-v0"
  env_kwargs: {glitches: 0.05}
  true_reward: true_reward
  env_steps: 40_000
axes:
  method:
    uncorrected: {}
    auto: {corrector: {type: auto}}
