#!/usr/bin/env bash
# Times conformer-asr against its peers on one core. Run it on an idle machine.
# Usage: tests/bench/run.sh [--audio FOLDER] [--hours N] [--an4 DIR] [train_step] [fbank] [int8_encoder] [time_to_wer]
set -euo pipefail

root=$(CDPATH='' cd -P "$(dirname "$0")/../.." && pwd)
# shellcheck source=path.sh
. "$root/path.sh"
python "$root/utils/install_missing.py" train dev
"$root/tests/install_references.sh"

# ESPnet gets an environment of its own, which borrows torch and onnxruntime so that both sides use the same ones.
peers=$root/tests/.tools/espnet
if [ ! -e "$peers/installed" ]; then
  python -m venv --clear "$peers"
  "$peers/bin/python" -m pip install --quiet --no-deps espnet==202511 typeguard humanfriendly torch_complex torchaudio
  site_packages='import sysconfig; print(sysconfig.get_path("purelib"))'
  python -c "$site_packages" >"$("$peers/bin/python" -c "$site_packages")/borrowed.pth"
  touch "$peers/installed"
fi
PYTHONPATH=$root/tests exec python "$root/tests/bench/compare.py" "$@"
