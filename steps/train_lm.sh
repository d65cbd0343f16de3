#!/usr/bin/env bash
# Estimates a modified Kneser-Ney LM, LM_DIR/lm.arpa, and measures its perplexity on dev.
# Usage: steps/train_lm.sh [options] LANG_DIR TRAIN_DIR DEV_DIR LM_DIR
set -euo pipefail

order=3         # 2 to 6
lm_unit=token   # or word
lm_text=        # comma-separated text files (plain or .gz), a sentence on each line, used beside the transcripts
encoding=utf-8  # of those files
lm_prune=       # a count for each order; "0 0 1" drops the n-grams of order 3 and up that occur only once
lmplz=          # the name or path of KenLM's lmplz, for text that outgrows memory

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 4
conformer-asr train-lm --order="$order" --lm-unit="$lm_unit" --lm-text="$lm_text" --encoding="$encoding" \
  --lm-prune="$lm_prune" --lmplz="$lmplz" -- "$@"
