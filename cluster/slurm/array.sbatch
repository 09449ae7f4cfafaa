#!/usr/bin/env bash
# Trains an experiment as a job array, one shard of the grid in each task. See docs/cluster.md.
#
#   sbatch --array 0-7 array.sbatch 8 study.yaml --storage /shared/results
#
# The first argument is the number of shards, and the others go to `robust-rllib run`. That number is not taken from
# the array's size, so that one task can be submitted again by itself: `--array 3`, with the same arguments.
# Submit from a shell in which `robust-rllib` works. Options given to sbatch overrule those below.
#
#SBATCH --job-name=robust-rllib
#SBATCH --output=robust-rllib-%A_%a.out
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=4:00:00
# A warning before the time limit gives the running trials two minutes to save their work.
#SBATCH --signal=B:TERM@120
set -euo pipefail

if [ $# -lt 2 ] || [ -z "${SLURM_ARRAY_TASK_ID:-}" ]; then
  echo "Usage: sbatch --array 0-7 array.sbatch 8 EXPERIMENT [OPTION...], for eight shards." >&2
  exit 2
fi

export PYTHONUNBUFFERED=1
exec robust-rllib run "${@:2}" --shard "$SLURM_ARRAY_TASK_ID/$1" # with exec, the warning reaches it
