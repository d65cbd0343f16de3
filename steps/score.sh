#!/usr/bin/env bash
# Writes OUT_DIR/{wer,cer,wer_details/} in compute-wer's format. A missing hypothesis counts as deletions, and fails.
# Usage: steps/score.sh [options] REF_TEXT HYP_TEXT OUT_DIR
set -euo pipefail

encoding=utf-8  # of both files

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 3
conformer-asr score --encoding="$encoding" -- "$@"
