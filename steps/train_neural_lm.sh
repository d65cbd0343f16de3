#!/usr/bin/env bash
# Trains a small Transformer LM over tokens, for n-best rescoring, and measures its perplexity on dev.
# Usage: steps/train_neural_lm.sh [options] LANG_DIR TRAIN_DIR DEV_DIR OUT_DIR
set -euo pipefail

config=         # default conf/neural_lm.yaml
lm_text=        # comma-separated text files (plain or .gz), a sentence on each line, used beside the transcripts
encoding=utf-8  # of those files
seed=0          # of the initial weights and the batches
device=auto     # auto, cpu, cuda or mps; only cuda asks a queue for a GPU
cmd=launch.sh   # the job launcher; a queue's log goes in log/, beside OUT_DIR

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 4

gpus=0
[ "$device" != cuda ] || gpus=1
submit_training "$gpus" 1 "$(dirname -- "$4")/log/$(basename -- "$4").log" conformer-asr train-neural-lm \
  --config="${config:-$recipe_root/conf/neural_lm.yaml}" --lm-text="$lm_text" --encoding="$encoding" --seed="$seed" \
  --device="$device" -- "$@"
