#!/usr/bin/env bash
# Turns your own sources into validated data directories, OUT_DIR/{train,dev,test}, with a report.
# steps/prepare_data.sh says what a source is. --encoding and --channel may be lists, for train, dev and test in turn.
# Usage: steps/prepare_sets.sh [options] TRAIN_SOURCE OUT_DIR
set -euo pipefail

dev=            # the source to tune on; by default it is split off the training data
test=           # likewise, to test on; several keep their own names
encoding=utf-8  # of the sources' text
channel=        # 0, 1, mix or each, for audio whose source does not say; default mix
start_dir=.     # where a wav.scp's relative paths are looked for first
nj=4            # how many recordings are read at once

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 2
conformer-asr prepare-sets --dev="$dev" --test="$test" --encoding="$encoding" --channel="$channel" \
  --start-dir="$start_dir" --nj="$nj" -- "$@"
