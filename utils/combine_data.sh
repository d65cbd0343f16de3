#!/usr/bin/env bash
# Writes a data directory with the utterances of several others.
# Usage: utils/combine_data.sh [options] NEW_DATA_DIR DATA_DIR...
set -euo pipefail

extra_files=    # further files to join, as in 'stm ctm'
skip_fix=false  # flag: keep utterances that some table lacks

# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 2 $#
conformer-asr combine-data --extra-files="$extra_files" --skip-fix "$skip_fix" -- "$@"
