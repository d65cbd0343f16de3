#!/usr/bin/env bash
# Tables the experiment's scored decodings that are still current, in EXP_DIR/RESULTS.md.
# Usage: steps/write_results.sh EXP_DIR
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 1
conformer-asr results -- "$@"
