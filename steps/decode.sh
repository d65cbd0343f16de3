#!/usr/bin/env bash
# Decodes the audio of DATA_DIR into OUT_DIR/{text,ctm,nbest}, with a tuned experiment or an ONNX bundle.
# Usage: steps/decode.sh [options] EXP_DIR|BUNDLE DATA_DIR OUT_DIR
set -euo pipefail

nj=2            # parallel jobs
cmd=launch.sh   # the job launcher
precision=int8  # for a bundle: int8 or float
decode_name=    # for an experiment: the search that steps/tune_search.sh tuned under this name
variants=false  # for an experiment: also decode without the LM, and at each of --lm-weights, into OUT_DIR_VARIANT

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 3
model=$1 data=$2 out=$3

make_work_dir "$out"
submit JOB=1:"$nj" "$out/log/decode.JOB.log" conformer-asr decode-job --precision="$precision" \
  --decode-name="$decode_name" --variants="$variants" -- "$model" "$data" "$work" JOB "$nj"
conformer-asr decode-finish -- "$data" "$work" "$nj" "$out"
