#!/usr/bin/env bash
# Writes a copy of a data directory with reverberation and noise in every utterance, to test a model's robustness.
# Usage: steps/add_noise.sh [options] DATA_DIR NEW_DATA_DIR
set -euo pipefail

noise_dir=  # a folder of noise recordings
rir_dir=    # a folder of room impulse responses
snr=5:20    # MIN:MAX, the range of the signal-to-noise ratio in dB
seed=0      # of all that is drawn

# shellcheck source=utils/step.sh
. "$(dirname "$0")/../utils/step.sh"
expect_arguments $# 2
conformer-asr add-noise --noise-dir="$noise_dir" --rir-dir="$rir_dir" --snr="$snr" --seed="$seed" -- "$@"
