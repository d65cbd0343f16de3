#!/usr/bin/env bash
# Trains a Conformer, or resumes its training, and averages its last epochs into EXP_DIR/model.safetensors.
# Usage: steps/train.sh [options] TRAIN_DIR DEV_DIR LANG_DIR EXP_DIR
set -euo pipefail

config=        # default conf/train/small.yaml
fbank_config=  # the one that the features were made with; default conf/fbank.yaml
epochs=        # in place of the config's
seed=0         # of the initial weights, the batches and the augmentation
device=auto    # auto, cpu or cuda

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 4
exec conformer-asr train --config="${config:-$recipe_root/conf/train/small.yaml}" \
  --fbank-config="${fbank_config:-$recipe_root/conf/fbank.yaml}" ${epochs:+--epochs="$epochs"} \
  --seed="$seed" --device="$device" -- "$@"
