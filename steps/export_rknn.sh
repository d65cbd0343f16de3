#!/usr/bin/env bash
# Packages an exported experiment for a Rockchip NPU, as EXP_DIR/export/TARGET and TARGET.tar.gz, and decodes each
# DATA_DIR in the toolkit's simulator into EXP_DIR/decode_NAME_TARGET.
# Usage: steps/export_rknn.sh [options] EXP_DIR TRAIN_DIR DATA_DIR...
set -euo pipefail

config=        # default conf/export.yaml
target=rk3588  # rk3562, rk3566, rk3568, rk3576 or rk3588

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 3 $#
python=$("$recipe_root/utils/setup_rknn.sh")
conformer-asr export-rknn --config="${config:-$recipe_root/conf/export.yaml}" --target="$target" \
  --python="$python" -- "$@"
