#!/usr/bin/env bash
# Runs a command, or one for each JOB, on this machine. Called like Kaldi's run.pl.
# Usage: launch.sh [--gpu N] [--mem M] [--num-threads N] [--max-jobs-run N] [JOB=1:N] LOG COMMAND...
set -euo pipefail

[ "${1:-}" = --help ] || set -- -- "$@"  # the options are the launcher's own
# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 2 $#
exec conformer-asr launch -- "$@"
