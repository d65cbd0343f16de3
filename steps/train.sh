#!/usr/bin/env bash
# Trains a Conformer, or resumes its training, and averages its last checkpoints into EXP_DIR/model.safetensors.
# Usage: steps/train.sh [options] TRAIN_DIR DEV_DIR LANG_DIR EXP_DIR
set -euo pipefail

config=        # default conf/train/small.yaml
fbank_config=  # the one that the features were made with; default conf/fbank.yaml
epochs=        # in place of the config's budget
minutes=       # of training, likewise
seed=0         # of the initial weights, the batches and the augmentation
device=auto    # auto, cpu, cuda or mps
ngpu=          # GPUs on each node, one process for each; 0 means the CPU; with --device cpu, the number of processes
num_nodes=1    # more than 1 needs a queue
cmd=launch.sh  # the job launcher

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 4
exp=$4

arguments=(--config="${config:-$recipe_root/conf/train/small.yaml}"
  --fbank-config="${fbank_config:-$recipe_root/conf/fbank.yaml}" ${epochs:+--epochs="$epochs"} --seed="$seed"
  ${minutes:+--minutes="$minutes"} --device="$device" ${ngpu:+--ngpu="$ngpu"} --num-nodes="${num_nodes:=1}" -- "$@")
gpus=$(conformer-asr train --check-only true "${arguments[@]}")
[ -n "$gpus" ] || exit 0  # trained already
submit_training "$gpus" "$num_nodes" "$exp/log/train.log" conformer-asr train "${arguments[@]}"
