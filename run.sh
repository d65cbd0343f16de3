#!/usr/bin/env bash
# From recordings to a scored, quantized and packaged recogniser. With no options it runs on the demo corpus.
# Usage: ./run.sh [options]
# An empty option takes what the corpus or the tag remembers, or else the default.
set -euo pipefail

corpus=demo       # demo, an4, librispeech, aishell, or a name for your own data
tag=default       # names the experiment: exp/CORPUS/TAG
stage=            # the first stage, which always runs; other stages run only if they are out of date
stop_stage=8      # 0 data, 1 features, 2 tokens, 3 LM, 4 train, 5 decode, 6 score, 7 ONNX, 8 board package
setup_only=false  # install everything and stop, for compute nodes with no network

corpus_dir=       # a copy of a built-in corpus; without one, it is downloaded
train=            # comma-separated parts of that corpus; or your own Kaldi data directories, manifests or folders
dev=              # likewise, to tune on; by default, or with none, your own is split off the training data
test=             # likewise, to test on
encoding=         # of your data's text, and of --lm-text or --lm; default utf-8
channel=          # 0, 1, mix or each, for audio whose source does not say; default mix

seed=             # default 0
nbpe=             # the number of BPE pieces; Chinese characters come on top
lm_order=         # 2 to 6
lm_unit=          # of the n-gram LM: token (the default) or word
lm_text=          # comma-separated text files for the LM, beside the transcripts; or none
lm_prune=         # count thresholds by order, such as 0,0,1; or none
lmplz=            # KenLM's lmplz program, for LM text that outgrows memory; or none
lm=               # a ready ARPA file or kenlm binary, of tokens or words, in place of estimating one; or none
neural_lm=        # the config of a neural LM for rescoring, such as conf/neural_lm.yaml; or none
epochs=           # passes over the speed-perturbed training set
minutes=          # of training, in place of a number of epochs
fbank_config=     # default conf/fbank.yaml; for your own telephone speech, conf/fbank_8k.yaml
train_config=     # one of conf/train/; the default suits the size of the corpus
decode_config=    # default conf/decode.yaml
export_config=    # default conf/export.yaml
target=           # rk3562, rk3566, rk3568, rk3576 or rk3588 (the default)

decode_name=      # decodes into decode_SET_NAME with its own LM and search options, and stops after stage 6
method=           # greedy, ctc, rescoring, attention, joint or auto, in place of the decode config's; or none
lm_weights=       # comma-separated; each is decoded and scored, in decode_SET_lmWEIGHT; or none
hotwords=         # a text file of words and phrases to favour, one on each line; or none

nj=               # parallel jobs; default one for each core, at most 8
device=auto       # where to train: auto, cpu, cuda or mps
ngpu=             # training processes on each node: GPUs, or ranks with --device cpu
num_nodes=1       # to train on
cmd=              # local, slurm, sge or your site's launcher, in place of those in conf/cmd.sh

declare -a typed_arguments=("$@")
# shellcheck source=utils/parse_options.sh
. "$(dirname "$0")/utils/parse_options.sh"
expect_arguments $# 0
CDPATH='' cd -P "$(dirname "$0")"
. utils/stages.sh
. conf/cmd.sh
start_run

if begin_stage 0; then
  if $own_data; then
    steps/prepare_sets.sh --nj "$nj" --encoding "$source_encoding" --channel "$channel" --start-dir "$start_dir" \
      --dev "$dev" --test "$test" "$train" "$data"
  else
    [ -z "$url" ] || "local/$corpus/download.sh" "$url" "$corpus_dir" "$train,$dev,$test"
    steps/prepare_corpus.sh --nj "$nj" --train "$train" --dev "$dev" --test "$test" "$corpus" "$corpus_dir" "$data"
  fi
  end_stage
fi

if begin_stage 1; then
  utils/perturb_data_dir_speed_3way.sh "$data/train" "$data/train_sp"
  for name in train_sp $eval_sets; do
    [ "$name" = train_sp ] && arks=$train_arks || arks=true
    steps/make_fbank.sh --nj "$nj" --cmd "${cmd:-$train_cmd}" --fbank-config "$fbank_config" --force "$named" \
      --arks "$arks" "$data/$name"
  done
  end_stage
fi

if begin_stage 2; then
  steps/train_tokens.sh --nbpe "$nbpe" "$data/train" "$lang"
  steps/report_tokens.sh "$lang" "$data/log/${lang##*/}.log" "$data/train" "${eval_dirs[@]}"
  end_stage
fi

if begin_stage 3; then
  if [ -n "$lm" ]; then
    steps/import_lm.sh --encoding "$encoding" "$lang" "$data/dev" "$lm" "$lm_dir"
  else
    steps/train_lm.sh --order "$lm_order" --lm-text "$lm_text" --encoding "$encoding" --lm-prune "$lm_prune" \
      --lmplz "$lmplz" --lm-unit "$lm_unit" "$lang" "$data/train" "$data/dev" "$lm_dir"
  fi
  if [ -n "$neural_lm" ] && [ ! -f "$neural_lm_dir/neural_lm.onnx" ]; then
    steps/train_neural_lm.sh --config "$neural_lm" --lm-text "$lm_text" --encoding "$encoding" --device "$device" \
      --cmd "${cmd:-${cuda_cmd:-local}}" "$lang" "$data/train" "$data/dev" "$neural_lm_dir"
  fi
  end_stage
fi

if begin_stage 4; then
  steps/train.sh --config "$train_config" --fbank-config "$fbank_config" --epochs "$epochs" --seed "$seed" \
    --minutes "$minutes" --cmd "${cmd:-${cuda_cmd:-local}}" --device "$device" --ngpu "$ngpu" --num-nodes "$num_nodes" \
    "$data/train_sp" "$data/dev" "$lang" "$exp"
  end_stage
fi

if begin_stage 5; then
  steps/tune_search.sh --nj "$nj" --cmd "${cmd:-$decode_cmd}" --config "$decode_config" --decode-name "$decode_name" \
    --method "$method" --lm-weights "$lm_weights" --hotwords "$hotwords" --neural-lm "$neural_lm_dir" \
    "$exp" "$lm_file" "$data/dev"
  for name in $eval_sets; do
    steps/decode.sh --nj "$nj" --cmd "${cmd:-$decode_cmd}" --decode-name "$decode_name" --variants true \
      "$exp" "$data/$name" "$exp/decode_$name${decode_name:+_$decode_name}"
  done
  end_stage
fi

if begin_stage 6; then
  score_sets "${decode_name:+_$decode_name}" "$variants"
  end_stage
fi

if begin_stage 7; then
  steps/export_onnx.sh --config "$export_config" "$exp" "$data/train"
  for precision in float int8; do
    for name in $eval_sets; do
      steps/decode.sh --nj "$nj" --cmd "${cmd:-$decode_cmd}" --precision "$precision" \
        "$exp/export/onnx" "$data/$name" "$exp/decode_${name}_$precision"
    done
    score_sets "_$precision"
  done
  end_stage
fi

if begin_stage 8 && have_rknn_toolkit; then
  steps/export_rknn.sh --config "$export_config" --target "$target" "$exp" "$data/train" "${eval_dirs[@]}"
  score_sets "_$target"
  end_stage
fi

finish_run
