#!/usr/bin/env bash
# Downloads comma-separated PARTS of LibriSpeech or Mini LibriSpeech from OpenSLR, or from the mirror whose root is URL.
# Usage: local/librispeech/download.sh URL CORPUS_DIR PARTS
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../../utils/step.sh"
expect_arguments $# 3
IFS=, read -r -a parts <<<"$3"
for part in "${parts[@]}"; do
  case $part in
    train-clean-5 | dev-clean-2) resource=$1/31 ;;
    *) resource=$1/12 ;;
  esac
  conformer-asr download --md5-list "$resource/md5sum.txt" "$resource/$part.tar.gz" "LibriSpeech/$part" "$2/$part"
done
