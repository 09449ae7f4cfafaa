# A cluster on machines that you have, each with Docker and a shared folder at /results. See docs/cluster.md.
cluster_name: robust-rllib
auth_mode: token # `ray up` copies your token to the nodes as a file

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]

auth:
  ssh_user: SSH_USER # with uid 1000, as in the image, or the container cannot read the token
  ssh_private_key: ~/.ssh/robust-rllib # it is copied to the head, so make one for this cluster

docker:
  image: robust-rllib:0.2.0
  container_name: robust-rllib
  pull_before_run: false # pulls only an image that the machine lacks
  run_options:
    - --init
    - --cap-drop=ALL
    - --security-opt=no-new-privileges
    - --ulimit=nofile=65536:65536
    - --mount=type=bind,source=/results,target=/results
    - --env-file="$HOME/robust-rllib.env" # secrets go there, since Ray logs these options
  head_run_options:
    - --env=MLFLOW_TRACKING_URI=http://MLFLOW_ADDRESS:5000

initialization_commands:
  - umask 077 && touch ~/robust-rllib.env

# `ray up` overrides the image's RAY_USAGE_STATS_ENABLED, hence the flag.
# It also turns on autoscaler v2, which counts the head as a worker and leaves one of `worker_ips` idle. v1 starts all.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0
    ray start --head --num-cpus=0 --object-store-memory=200000000 --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --object-store-memory=200000000 --address="$RAY_HEAD_IP:6379"
