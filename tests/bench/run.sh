#!/usr/bin/env bash
# Times conformer-asr against its peers on one core. Run it on an idle machine.
# Usage: tests/bench/run.sh [options] [ROW...]. --help lists both.
set -euo pipefail

root=$(CDPATH='' cd -P "$(dirname "$0")/../.." && pwd)
# shellcheck source=path.sh
. "$root/path.sh"
python "$root/utils/install_missing.py" train dev
"$root/tests/install_references.sh"

# install_peer NAME PIP_ARGUMENTS... Each peer gets an environment of its own, which borrows torch, onnxruntime and
# kenlm so that both sides use the same ones.
install_peer() {
  local peer=$root/tests/.tools/$1 site_packages='import sysconfig; print(sysconfig.get_path("purelib"))'
  [ ! -e "$peer/installed" ] || return 0
  python -m venv --clear "$peer"
  "$peer/bin/python" -m pip install --quiet "${@:2}"
  python -c "$site_packages" >"$("$peer/bin/python" -c "$site_packages")/borrowed.pth"
  touch "$peer/installed"
}
install_peer espnet --no-deps espnet==202511 typeguard humanfriendly torch_complex torchaudio
install_peer pyctcdecode pyctcdecode==0.5.0
PYTHONPATH=$root/tests exec python "$root/tests/bench/compare.py" "$@"
