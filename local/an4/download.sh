#!/usr/bin/env bash
# Downloads AN4 from Carnegie Mellon University's repository, which publishes no checksum. It is one archive.
# Usage: local/an4/download.sh URL CORPUS_DIR [PARTS]
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../../utils/step.sh"
expect_arguments $# 2 3
conformer-asr download "$1" 'an4*' "$2"
