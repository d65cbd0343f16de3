#!/usr/bin/env bash
# Prints the Python of rknn-toolkit2's environment, which it builds first if need be. Fails where that cannot be done.
# The toolkit is Rockchip's proprietary software and pins old packages, so it lives in .venv-rknn/.
# Set RKNN_PYTHON to use an environment of your own.
# Usage: utils/setup_rknn.sh
set -euo pipefail

# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 0

if [ -n "${RKNN_PYTHON:-}" ]; then
  [ -x "$RKNN_PYTHON" ] || die "RKNN_PYTHON=$RKNN_PYTHON is not a program."
  echo "$RKNN_PYTHON"
  exit
fi

toolkit=rknn-toolkit2==2.5.0
dependencies=(numpy==1.26.4 onnx==1.18.0 protobuf==4.25.4 onnxruntime==1.26.0 'setuptools<81'
  psutil ruamel.yaml scipy tqdm opencv-python-headless fast-histogram ml_dtypes)
venv=$CONFORMER_ASR_ROOT/.venv-rknn
recipe="$toolkit ${dependencies[*]} $CONFORMER_ASR_PYTHON"

[ "$(uname -s)" = Linux ] || die "rknn-toolkit2 runs only on Linux, and this is $(uname -s)."
exec 7>>"$venv.lock"
conformer-asr wait-for-lock 7 "$venv"
if [ "$(cat "$venv/installed" 2>/dev/null)" != "$recipe" ]; then
  echo "Installing Rockchip's $toolkit into $venv" >&2
  pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check)
  {
    "$CONFORMER_ASR_PYTHON" -m venv --clear "$venv" && "${pip[@]}" --no-deps "$toolkit" &&
      "${pip[@]}" --no-warn-conflicts "${dependencies[@]}"
  } >&2 || die "$toolkit cannot be installed here; pip's reason is above."
  # The toolkit imports torch, which it borrows from the main environment. Its own packages come first.
  "$CONFORMER_ASR_PYTHON" -c 'from importlib.metadata import distribution as d; print(d("torch").locate_file(""))' \
    >"$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/borrowed-torch.pth"
  echo "$recipe" >"$venv/installed"
fi
echo "$venv/bin/python"
