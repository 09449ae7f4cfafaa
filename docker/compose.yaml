# A Ray cluster and MLflow on one host. See docs/cluster.md.
name: robust-rllib

x-service: &service
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-image: &image
  image: robust-rllib:0.2.0
  pull_policy: never

x-ray-node: &ray-node
  <<: [*service, *image]
  shm_size: 256mb # holds the object store, which trials hardly use
  volumes: ["results:/results"]

x-ray-environment: &ray-environment
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?put it in docker/.env}
  # For --storage s3://bucket/path. Each is passed on only if you have set it.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:
  AWS_EC2_METADATA_DISABLED:

x-healthcheck: &healthcheck
  interval: 10s
  timeout: 5s
  start_period: 2m

services:
  head:
    <<: *ray-node
    command: >-
      ray start --head --block --num-cpus=0 --object-store-memory=200000000
      --port=6379 --dashboard-host=0.0.0.0
    environment:
      <<: *ray-environment
      MLFLOW_TRACKING_URI: http://mlflow:5000
    ports: ["127.0.0.1:${RAY_DASHBOARD_PORT:-8265}:8265"]
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      # A job needs both the dashboard and the node's agent.
      test: wget -qO- http://127.0.0.1:8265/api/gcs_healthz && wget -qO- http://127.0.0.1:52365/api/healthz

  worker:
    <<: *ray-node
    # Without --num-cpus, every worker would claim all the host's cores.
    command: ray start --block --num-cpus=${WORKER_CPUS:-2} --object-store-memory=200000000 --address=head:6379
    environment: *ray-environment
    depends_on:
      head: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      test: wget -qO- http://127.0.0.1:52365/api/healthz

  mlflow:
    <<: [*service, *image]
    build: # here only, since builds of one tag collide
      context: ..
      dockerfile: docker/Dockerfile
      args: [TORCH_BACKEND, EXTRAS]
    # --allowed-hosts replaces the defaults and matches ports. Any other name gets 403.
    command: >-
      mlflow server --host=0.0.0.0 --port=5000 --workers=2
      --allowed-hosts=mlflow:*,localhost:*,127.0.0.1:*
      --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      --serve-artifacts --artifacts-destination=/mlflow/artifacts
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?put it in docker/.env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false" # several processes that only GenAI features use
    ports: ["127.0.0.1:${MLFLOW_UI_PORT:-5000}:5000"]
    volumes: ["mlflow:/mlflow"]
    networks: [default, database]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *healthcheck
      # /health answers even if the host name is refused or the database is down.
      test: wget -qO- http://mlflow:5000/api/2.0/mlflow/experiments/get?experiment_id=0

  postgres:
    <<: *service
    image: postgres:15
    user: postgres
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in docker/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      <<: *healthcheck
      # Over TCP, because the server that first creates the database listens on a socket only.
      test: pg_isready --host=127.0.0.1 --username=mlflow

networks:
  database: {internal: true}

volumes:
  results:
  mlflow:
  postgres:
