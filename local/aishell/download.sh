#!/usr/bin/env bash
# Downloads AISHELL-1 (15 GB) from OpenSLR, or from the mirror whose root is URL. It is one archive.
# Usage: local/aishell/download.sh [options] URL CORPUS_DIR [PARTS]
set -euo pipefail

md5=2f494334227864a8a8fec932999db9d8  # of the published archive

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../../utils/step.sh"
expect_arguments $# 2 3
conformer-asr download --md5 "$md5" "$1/33/data_aishell.tgz" data_aishell "$2"
