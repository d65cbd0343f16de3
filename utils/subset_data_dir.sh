#!/usr/bin/env bash
# Writes a data directory with some of another's utterances: by default COUNT of them, evenly spaced.
# Usage: utils/subset_data_dir.sh [--speakers|--shortest|--first|--last|--per-spk] DATA_DIR COUNT NEW_DATA_DIR
#        utils/subset_data_dir.sh --spk-list FILE|--utt-list FILE DATA_DIR NEW_DATA_DIR

# shellcheck disable=SC2034  # the loop below reads the flags by name
set -euo pipefail

speakers=false  # flag: whole speakers, drawn until they have COUNT utterances
shortest=false  # flag: the COUNT shortest
first=false     # flag: the first COUNT
last=false      # flag: the last COUNT
per_spk=false   # flag: up to COUNT of each speaker
spk_list=       # the speakers in this file's first column
utt_list=       # the utterances in this file's first column

# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
rule=spread
for name in speakers shortest first last per_spk spk_list utt_list; do
  case ${!name} in false | '') continue ;; esac
  [ "$rule" = spread ] || die "--${rule//_/-} and --${name//_/-} exclude each other. Give one."
  rule=$name
done
if [ -n "$spk_list$utt_list" ]; then
  expect_arguments $# 2
  conformer-asr subset-listed --of-speakers "${spk_list:+true}${utt_list:+false}" -- "$spk_list$utt_list" "$@"
else
  expect_arguments $# 3
  [[ $2 =~ ^[1-9][0-9]*$ ]] || die "COUNT is a positive whole number, not '$2'."
  conformer-asr subset-counted -- "$rule" "$@"
fi
