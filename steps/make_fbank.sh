#!/usr/bin/env bash
# Computes features (filterbanks by default) and global CMVN statistics: DATA_DIR/{feats.scp,utt2num_frames,cmvn.ark}.
# Usage: steps/make_fbank.sh [options] DATA_DIR
set -euo pipefail

nj=2           # parallel jobs
cmd=launch.sh  # the job launcher
fbank_config=  # default conf/fbank.yaml
arks=true      # false keeps only frame counts and CMVN, in DATA_DIR/feats/, for training with features on the fly
force=false    # compute them even if the audio and the settings are unchanged

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 1
data=$1
config=${fbank_config:-$recipe_root/conf/fbank.yaml}
[ -f "$data/wav.scp" ] || [ -f "$data/feats.scp" ] || die "$data is not a data directory: it has no wav.scp."

settings=(--config "$config" --arks "$arks")

exec 7>>"$data/.feats.lock"
conformer-asr wait-for-lock 7 "$data"
wait_for_jobs "$data/log"
state=$(conformer-asr fbank-begin "${settings[@]}" --force "$force" "$data")
if [ "$state" = current ]; then
  echo "$data: features are up to date"
  exit
fi
submit JOB=1:"$nj" "$data/log/make_fbank.JOB.log" conformer-asr fbank-job "${settings[@]}" "$data" JOB "$nj"
conformer-asr fbank-finish "${settings[@]}" "$data" "$nj"
