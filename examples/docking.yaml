seeds: 1
base:
  env: "docking:Docking-v0"
  env_steps: 30_000
  corrector: {type: auto}
  trusted: {budget: 100, per: episode, rounds: 5}
