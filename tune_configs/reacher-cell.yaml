# A few minutes: PPO on Reacher with half its rewards corrupted, with and without correction.
# It is one cell of Table 8 in Chen et al., arXiv 2401.05710, at an eighth of the paper's budget.
name: reacher-cell
seeds: 2
base:
  env: Reacher-v5
  reward_range: [-12, 0]
  env_steps: 240_000
  algorithm: {type: ppo, clip_actions: false}
  perturbation: {type: gcm, bins: 10, rate: 0.5}
axes:
  method:
    PPO: {}
    DRC: {corrector: {type: drc}}
    MRC: {corrector: {type: mrc}}
report: {compare: method, baseline: PPO}
