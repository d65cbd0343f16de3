#!/usr/bin/env bash
# Divides a data directory into N of about equal size, DATA_DIR/splitN/1 to N, keeping each speaker in one.
# Usage: utils/split_data.sh [--per-utt] DATA_DIR N
set -euo pipefail

per_utt=false  # flag: divide speakers too, into DATA_DIR/splitNutt

# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 2
[[ $2 =~ ^[1-9][0-9]*$ ]] || die "N is a positive whole number, not '$2'."
conformer-asr split-data --per-utt "$per_utt" -- "$@"
