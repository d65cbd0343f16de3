#!/usr/bin/env bash
# Writes EXP_DIR/RESULTS.md and EXP_DIR/report.html, from the scored decodings that are still current.
# Usage: steps/write_results.sh EXP_DIR
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 1
conformer-asr write-results -- "$@"
