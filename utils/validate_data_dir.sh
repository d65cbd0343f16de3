#!/usr/bin/env bash
# Checks the tables of a data directory, and reports all their problems. It opens no audio and changes nothing.
# Usage: utils/validate_data_dir.sh [--no-feats] [--no-text] [--no-wav] [--no-spk-sort] [--non-print] DATA_DIR
set -euo pipefail

no_feats=false     # flag: do not remark on a missing feats.scp
no_text=false      # flag: text may be missing
no_wav=false       # flag: wav.scp may be missing
no_spk_sort=false  # flag: do not remark on speakers that sort otherwise than their utterances
non_print=false    # flag: transcripts may hold control characters

# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 1
conformer-asr validate-data-dir --no-feats "$no_feats" --no-text "$no_text" --no-wav "$no_wav" \
  --no-spk-sort "$no_spk_sort" --non-print "$non_print" -- "$1"
