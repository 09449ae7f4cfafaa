# The rewards have luck in them, and no fault. Does `auto` leave PPO's return where it was?
seeds: 5
report: {compare: method}
base:
  env: "luck_tasks:Luck-v0"
  algorithm: {type: ppo, train_batch_size: 2000}
  env_steps: 60_000
  evaluation: {episodes: 500}
axes:
  task:
    breakdown: {env_kwargs: {task: breakdown}}
    sale: {env_kwargs: {task: sale}}
    outage: {env_kwargs: {task: outage}} # this one and those below were set aside
    claims: {env_kwargs: {task: claims}}
    venture: {env_kwargs: {task: venture}}
    auction: {env_kwargs: {task: auction}}
  method:
    PPO: {}
    auto: {corrector: {type: auto}}
    mrc: {corrector: {type: mrc}}
