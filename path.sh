# shellcheck shell=bash
# Source this to put conformer-asr and utils/ on PATH. It uses the active virtual or conda environment, or the one
# that `conformer-asr init` ran in; failing those it builds .venv/. It installs whatever is missing.

conformer_asr_activate() {
  local root=$1 python candidate
  if [ -f "$root/.python" ]; then
    python=$(cat "$root/.python")
  elif [ -n "${VIRTUAL_ENV:-}" ]; then
    python=$VIRTUAL_ENV/bin/python
  elif [ -n "${CONDA_PREFIX:-}" ] && [ "${CONDA_DEFAULT_ENV:-}" != base ]; then
    python=$CONDA_PREFIX/bin/python
  else
    python=$root/.venv/bin/python
    if [ ! -x "$root/.venv/bin/pip" ] || [ ! -x "$python" ]; then
      for candidate in python3.12 python3.11 python3 ""; do
        "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
      done
      if [ -z "$candidate" ]; then
        echo "Error: Python 3.11 or 3.12 is needed. Install it: sudo apt install python3 (macOS: brew install python@3.12)" >&2
        return 1
      fi
      echo "Creating $root/.venv" >&2
      if ! "$candidate" -m venv "$root/.venv" >/dev/null; then
        echo "Error: $candidate cannot create environments. Install its venv module: sudo apt install python3-venv" >&2
        return 1
      fi
    fi
  fi
  if [ ! -x "$python" ]; then
    echo "Error: $python is gone. Deactivate its environment, or put another Python's path in $root/.python" >&2
    return 1
  fi
  "$python" "$root/utils/install_missing.py" train || return 1
  export CONFORMER_ASR_ROOT=$root CONFORMER_ASR_PYTHON=$python ORT_DISABLE_TELEMETRY=1
  export PATH=$root/utils:${python%/*}:$PATH
}

conformer_asr_activate "$(CDPATH='' cd -P "$(dirname "${BASH_SOURCE[0]:-$0}")" && pwd)"
