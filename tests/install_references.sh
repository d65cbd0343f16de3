#!/usr/bin/env bash
# Installs the programs that tests and benchmarks compare against, into tests/.tools/: Kaldi and KenLM's programs.
# Needs micromamba, cmake and Boost; .ci/run has the Debian packages.
set -euo pipefail

CDPATH='' cd -P "$(dirname "$0")/.."
. ./path.sh
tools=$PWD/tests/.tools
mkdir -p "$tools/bin"

if [ ! -x "$tools/kaldi/bin/compute-wer" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "Error: Kaldi comes from conda-forge. Install micromamba: https://mamba.readthedocs.io" >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$tools/kaldi" --channel conda-forge 'kaldi=*=cpu*'
fi

if [ ! -x "$tools/bin/lmplz" ] || [ ! -x "$tools/bin/build_binary" ]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  "$CONFORMER_ASR_PYTHON" -m pip download --quiet --no-deps --no-binary kenlm --dest "$work" kenlm==0.3.0
  tar -xzf "$work"/kenlm-*.tar.gz -C "$work" --strip-components 1
  cmake -S "$work" -B "$work/build" -DCMAKE_BUILD_TYPE=None >/dev/null
  cmake --build "$work/build" --target lmplz build_binary --parallel 2 >/dev/null 2>"$work/log" ||
    { cat "$work/log" >&2; exit 1; }
  cp "$work/build/bin/lmplz" "$work/build/bin/build_binary" "$tools/bin/"
fi
