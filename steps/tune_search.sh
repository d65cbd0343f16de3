#!/usr/bin/env bash
# Chooses the weights of the search on dev: EXP_DIR/{search.json,tuning.tsv}.
# Usage: steps/tune_search.sh [options] EXP_DIR LM_FILE DEV_DIR
set -euo pipefail

nj=2           # parallel jobs
cmd=launch.sh  # the job launcher
config=        # default conf/decode.yaml
decode_name=   # writes search_NAME.json and tuning_NAME.tsv, and leaves the default ones
method=        # greedy, ctc, rescoring, attention, joint or auto, in place of the config's
lm_weights=    # comma-separated, in place of the config's; each is kept as a variant, for steps/decode.sh
hotwords=      # a text file of words and phrases to favour
neural_lm=     # a folder from steps/train_neural_lm.sh

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 3
exp=$1

make_work_dir "$exp"
tune=(conformer-asr tune --config="${config:-$recipe_root/conf/decode.yaml}" --decode-name="$decode_name"
  --method="$method" --lm-weights="$lm_weights" ${hotwords:+--hotwords="$hotwords"}
  ${neural_lm:+--neural-lm="$neural_lm"} -- "$@" "$work")
submit JOB=1:"$nj" "$exp/log/tune.JOB.log" "${tune[@]}" JOB "$nj"
"${tune[@]}" 0 "$nj"
