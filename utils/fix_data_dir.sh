#!/usr/bin/env bash
# Sorts the tables of a data directory, keeps the utterances that are in all of them, and writes spk2utt anew.
# The tables that it changes, and the list of what it drops, go to DATA_DIR/.backup.
# Usage: utils/fix_data_dir.sh DATA_DIR
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 1
conformer-asr fix-data-dir -- "$1"
