#!/usr/bin/env bash
# Writes a data directory with each utterance at FACTOR times its speed, and ids such as sp0.9-ID. No audio is copied.
# Usage: utils/perturb_data_dir_speed.sh FACTOR DATA_DIR NEW_DATA_DIR
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 3
conformer-asr perturb-speed --factor="$1" -- "$2" "$3"
