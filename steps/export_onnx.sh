#!/usr/bin/env bash
# Exports a tuned experiment to EXP_DIR/export/onnx, in float and in int8 calibrated on the audio of TRAIN_DIR.
# Usage: steps/export_onnx.sh [options] EXP_DIR TRAIN_DIR
set -euo pipefail

config=  # default conf/export.yaml

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 2
conformer-asr export-onnx --config="${config:-$recipe_root/conf/export.yaml}" -- "$@"
