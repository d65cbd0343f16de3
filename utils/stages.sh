# shellcheck shell=bash disable=SC2034,SC2154  # its variables are run.sh's
# run.sh's bookkeeping. conformer-asr resolves the options and decides which stages run; this holds the locks.

# Set by conformer-asr, as are the options that were left empty.
url='' own_data='' source_encoding='' start_dir='' data='' exp='' lang='' lm_dir='' lm_file='' eval_sets=''
started='' data_id='' train_arks='' neural_lm_dir='' variants=''

given_options=("caller_dir=$OLDPWD")
for option_name in $option_names; do
  given_options+=("$option_name=${!option_name}")
done
for ((position = 0; position < ${#typed_arguments[@]}; position++)); do
  given_options+=("argument$position=${typed_arguments[position]}")
done

recipe() {
  conformer-asr "recipe-$1" "${@:2}" "started=$started" "data_id=$data_id" "${given_options[@]}"
}

# Assigns each name=value line of $1.
assign_lines() {
  local line
  while IFS= read -r line; do
    assign "${line%%=*}" "${line#*=}"
  done <<<"$1"
}

start_run() {
  local settings name
  . ./path.sh
  export CONFORMER_ASR_RUN=$$  # commands end when this process does
  if $setup_only; then
    utils/setup_rknn.sh >/dev/null || echo "Stage 8 will be left out on this machine."
    echo "Set-up is done."
    exit
  fi
  settings=$(recipe check)
  assign_lines "$settings"
  echo "Corpus $corpus, experiment $tag: $exp" >&2
  eval_dirs=()
  for name in $eval_sets; do
    eval_dirs+=("$data/$name")
  done
  mkdir -p "$data" "$exp"
  exec 8>>"$data/.lock" 9>>"$exp/.lock"
  recipe start
  exec 8>&-
}

# Succeeds if stage $1 is to run. $named then says whether --stage asked for it.
begin_stage() {
  local settings
  [ "$1" -ge "${stage:-0}" ] && [ "$1" -le "$stop_stage" ] || return 1
  exec 8>>"$data/.lock"
  settings=$(recipe begin "$1") || exit  # inside an `if`, set -e is off
  if [ -z "$settings" ]; then
    exec 8>&-
    return 1
  fi
  assign_lines "$settings"
  running_stage=$1
  named=false
  [ "$1" != "$stage" ] || named=true
}

end_stage() {
  recipe end "$running_stage"
  exec 8>&-
}

# Scores decode_SET$1 for dev and each test set, and decode_SET$1_VARIANT for each word of $2.
score_sets() {
  local name variant folder
  for name in $eval_sets; do
    for variant in "" ${2:-}; do
      folder=$exp/decode_$name$1${variant:+_$variant}
      steps/score.sh "$data/$name/text" "$folder/text" "$folder"
    done
  done
  steps/write_results.sh "$exp"
}

have_rknn_toolkit() {
  utils/setup_rknn.sh >/dev/null && return
  echo "Stage 8 was left out: no $target package was built. The ONNX bundle is complete, in $exp/export/onnx." >&2
  return 1
}

finish_run() {
  recipe summary
}
