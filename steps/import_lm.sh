#!/usr/bin/env bash
# Checks a ready LM, copies it to LM_DIR/lm.arpa or lm.bin, and measures its perplexity on dev.
# LM_FILE is an ARPA file (plain or .gz) or a kenlm binary, over words or over the model's tokens.
# Usage: steps/import_lm.sh [options] LANG_DIR DEV_DIR LM_FILE LM_DIR
set -euo pipefail

encoding=utf-8  # of an ARPA file

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 4
conformer-asr import-lm --encoding="$encoding" -- "$@"
