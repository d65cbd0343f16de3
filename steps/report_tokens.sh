#!/usr/bin/env bash
# Prints and writes each DATA_DIR's tokens per word, unknown-token rate and commonest unknown characters.
# Usage: steps/report_tokens.sh LANG_DIR REPORT_FILE DATA_DIR...
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 3 $#
conformer-asr report-tokens -- "$@"
