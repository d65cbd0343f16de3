#!/usr/bin/env bash
# Builds the tokens of DATA_DIR/text: BPE pieces for words, and one token for each Chinese character.
# Usage: steps/train_tokens.sh [options] DATA_DIR LANG_DIR
set -euo pipefail

nbpe=500  # the number of BPE pieces; adjusted if the text cannot give that many

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 2
conformer-asr train-tokens --nbpe="$nbpe" -- "$@"
