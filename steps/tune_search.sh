#!/usr/bin/env bash
# Chooses the LM weight, length bonus and attention weight on dev: EXP_DIR/{search.json,tuning.tsv}.
# Usage: steps/tune_search.sh [options] EXP_DIR LM_FILE DEV_DIR
set -euo pipefail

nj=2           # parallel jobs
cmd=launch.sh  # the job launcher
config=        # default conf/decode.yaml

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 3
exp=$1 lm=$2 dev=$3
config=${config:-$recipe_root/conf/decode.yaml}

make_work_dir "$exp"
submit JOB=1:"$nj" "$exp/log/tune.JOB.log" \
  conformer-asr tune-job --config "$config" "$exp" "$lm" "$dev" "$work" JOB "$nj"
conformer-asr tune-finish --config "$config" "$exp" "$lm" "$work" "$nj"
