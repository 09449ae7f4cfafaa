# One image for Ray's nodes and for MLflow's server. Build it from the root of the checkout.
FROM python:3.11-slim-bookworm

# Health checks use wget, and `ray up` uses ssh and rsync. Debian withdraws old versions, so they are not pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv==0.13.8

WORKDIR /src
# The user cannot write bytecode later, and every trial would compile torch again.
ARG UV_COMPILE_BYTECODE=1
COPY constraints.txt ./
# cpu, or a CUDA build such as cu130.
ARG TORCH_BACKEND=cpu
RUN uv pip install --system --no-cache --constraint constraints.txt --torch-backend "$TORCH_BACKEND" torch

# Dependencies come first, so that a change to the code rebuilds in seconds.
COPY pyproject.toml ./
RUN uv pip install --system --no-cache --constraint constraints.txt --requirement pyproject.toml --extra postgres

COPY . .
# Further extras, such as video. box2d and bullet have no wheels for arm64, so they need --platform linux/amd64.
ARG EXTRAS=""
RUN uv pip install --system --no-cache --constraint constraints.txt ".[$EXTRAS]"

# New volumes take the owner of these folders.
# Without the cluster file, a Ray head asks cloud metadata addresses where it is.
RUN useradd --uid 1000 --user-group --create-home ray \
    && install --directory --owner ray --group ray /results /mlflow /home/ray/.ray \
    && printf 'provider:\n  type: local\n' >/home/ray/ray_bootstrap_config.yaml \
    && chown ray:ray /home/ray/ray_bootstrap_config.yaml

ENV HOME=/home/ray \
    RAY_USAGE_STATS_ENABLED=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI=""
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /home/ray
CMD ["robust-rllib", "--help"]
