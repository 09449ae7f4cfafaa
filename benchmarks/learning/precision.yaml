# Whether TD3 and ADER reach the same returns in bfloat16, at the settings of pendulum-clean.yaml.
seeds: 5
base:
  env: Pendulum-v1
  env_steps: 20_000
  algorithm: {lr: 1e-3, gamma: 0.98}
axes:
  method:
    TD3: {algorithm: {type: td3}}
    ADER: {algorithm: {type: ader}}
  precision:
    float32: {}
    bfloat16: {algorithm: {precision: bfloat16}}
report: {compare: precision, baseline: float32}
