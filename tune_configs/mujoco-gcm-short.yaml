# All 48 GCM settings of the reward-critic paper's Table 8, on one seed and at a fifth of its budget.
# Chen et al., arXiv 2401.05710. The paper used the v2 and v3 tasks; these are v5. MRC is this project's own.
name: mujoco-gcm-short
seeds: 1
base:
  # Spinning Up, which the paper used, hands unclipped actions to the environment.
  algorithm: {type: ppo, clip_actions: false}
  env_steps: 400_000 # 100 epochs of 4,000 steps
  perturbation: {type: gcm, bins: {grid: [6, 10, 16]}, rate: {grid: [0.1, 0.3, 0.5, 0.7]}}
axes:
  task:
    Hopper: {env: Hopper-v5, reward_range: [0.5, 6.5], algorithm: {gamma: 0.999}}
    HalfCheetah: {env: HalfCheetah-v5, reward_range: [-5, 7]}
    Walker2d: {env: Walker2d-v5, reward_range: [-3, 8]}
    Reacher: {env: Reacher-v5, reward_range: [-12, 0]}
  method:
    PPO: {}
    RE: {corrector: {type: re}}
    DRC: {corrector: {type: drc}}
    GDRC: {corrector: {type: gdrc}}
    MRC: {corrector: {type: mrc}}
report: {compare: method, baseline: PPO}
