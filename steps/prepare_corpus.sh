#!/usr/bin/env bash
# Turns a copy of a built-in corpus into validated data directories: OUT_DIR/{train,dev,test}.
# Usage: steps/prepare_corpus.sh [options] demo|an4|librispeech|aishell CORPUS_DIR OUT_DIR
set -euo pipefail

train=train  # comma-separated parts to train on
dev=dev      # parts to tune on
test='test'  # parts to test on; several keep their own names
nj=4         # how many recordings are read at once

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 3
conformer-asr prepare-corpus --train="$train" --dev="$dev" --test="$test" --nj="$nj" -- "$@"
