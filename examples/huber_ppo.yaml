# robust-rllib run examples/huber_ppo.yaml
seeds: 2
base:
  env: CartPole-v1
  env_steps: 20_000
  perturbation: {type: heavy_tail, scale: 1, degrees: 1.5}
axes:
  method:
    PPO: {algorithm: {type: ppo}}
    Huber: {algorithm: {type: "huber_ppo:HuberPPOConfig", huber_delta: {grid: [1, 10]}}}
report: {compare: method, baseline: PPO}
