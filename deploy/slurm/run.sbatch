#!/bin/bash
# Measures the checkout in the working directory, one shard on each task of the array.
# Arguments go to `kernelgauge run`, and sbatch's own options override the lines below:
#
#   export KERNELGAUGE_SERVER=https://kernelgauge.example.com KERNELGAUGE_TOKEN=...
#   sbatch --wait --array=0-7 --gres=gpu:h100:1 deploy/slurm/run.sbatch benchmarks/suite.py
#
# Ask for one GPU model, and leave the checkout alone until the last task has ended.

#SBATCH --job-name=kernelgauge
#SBATCH --array=0-3
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=30
#SBATCH --output=kernelgauge-%A_%a.log
# Two minutes before the time limit, stop measuring and send what there is.
#SBATCH --signal=B:TERM@120

# With exec, the signal reaches kernelgauge and not this shell.
exec kernelgauge run --shard auto "$@"
