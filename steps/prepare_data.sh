#!/usr/bin/env bash
# Turns SOURCE into a validated data directory, with a report. SOURCE is a Kaldi data directory, a manifest (JSON,
# JSON Lines, CSV or TSV) or a folder of audio files with same-named .txt files; several are separated by commas.
# Usage: steps/prepare_data.sh [options] SOURCE DATA_DIR
set -euo pipefail

encoding=utf-8  # of the source's text
channel=        # 0, 1, mix or each, for audio whose source does not say; default mix
nj=4            # how many recordings are read at once

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 2
conformer-asr prepare-data --encoding="$encoding" --channel="$channel" --nj="$nj" -- "$@"
