#!/usr/bin/env bash
# Runs a command, or one for each JOB, on this machine or a cluster. Called like Kaldi's run.pl; see docs/cluster.md.
# Usage: launch.sh [options] [JOB=1:N] LOG COMMAND...
#
# Options:
#   --backend NAME    local, slurm or sge [local]
#   --config FILE     the site's options, which may define more than these [conf/site/BACKEND.conf]
#   --gpu N           GPUs on each node
#   --mem M           memory on each node, such as 4G
#   --num-threads N   cores on each node [1]
#   --time T          the time limit: minutes, HOURS:MM:SS or DAYS-HOURS
#   --max-jobs-run N  the most jobs of an array that run at once
#   --num-nodes N     runs COMMAND on each of N nodes, with NUM_NODES, NODE_RANK, MASTER_ADDR and MASTER_PORT set [1]
#   --resubmit N      how often to resubmit a job that is pre-empted, loses its node or runs out of time [0]
#   --file-wait S     seconds to wait for a finished job's files to show on this machine [60]
set -euo pipefail

[ "${1:-}" = --help ] || set -- -- "$@"  # the options are the launcher's own
# shellcheck source=utils/step.sh
. "$(dirname "$0")/step.sh"
expect_arguments $# 2 $#
exec conformer-asr launch -- "$@"
