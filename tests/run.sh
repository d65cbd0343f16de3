#!/usr/bin/env bash
# Builds the environment if need be, then runs the tests. Arguments go to pytest.
set -euo pipefail

CDPATH='' cd -P "$(dirname "$0")/.."
. ./path.sh
"$CONFORMER_ASR_PYTHON" utils/install_missing.py train dev
exec "$CONFORMER_ASR_PYTHON" -m pytest "$@"
