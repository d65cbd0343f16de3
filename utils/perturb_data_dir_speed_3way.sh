#!/usr/bin/env bash
# Writes a data directory with each utterance at speeds 0.9, 1.0 and 1.1. No audio is copied.
# Usage: utils/perturb_data_dir_speed_3way.sh DATA_DIR NEW_DATA_DIR
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 2
conformer-asr perturb-speed -- "$@"
