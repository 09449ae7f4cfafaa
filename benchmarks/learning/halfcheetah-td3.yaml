# TD3 at its defaults, to set beside benchmarks/learning/td3_peer.py.
seeds: 2
base: {env: HalfCheetah-v5, env_steps: 100_000, algorithm: {type: td3}}
