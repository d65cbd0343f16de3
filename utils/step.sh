# shellcheck shell=bash
# Every step sources this after its defaults. It parses the options and activates the environment.

recipe_root=$(CDPATH='' cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=utils/parse_options.sh
. "$recipe_root/utils/parse_options.sh"
# shellcheck source=path.sh
[ "${CONFORMER_ASR_ROOT:-}" = "$recipe_root" ] || . "$recipe_root/path.sh"

# Splits $cmd, as in "slurm --mem 4G", into the array $launcher. $backend is empty for another launcher than ours.
# $launcher_run is the process whose death ends the jobs; other launchers would pass it on to nodes that cannot see it.
read_cmd() {
  local word previous=
  read -r -a launcher <<<"${cmd:?}"
  case ${launcher[0]} in
    local | slurm | sge) read -r -a launcher <<<"launch.sh --backend $cmd" ;;
  esac
  backend='' launcher_run=''
  [ "${launcher[0]##*/}" = launch.sh ] || return 0
  backend=local launcher_run=${CONFORMER_ASR_RUN:-$$}
  for word in "${launcher[@]}"; do
    [ "$previous" != --backend ] || backend=$word
    previous=$word
  done
}

# Runs `$cmd ARGUMENTS...`.
submit() {
  local launcher backend launcher_run
  read_cmd
  CONFORMER_ASR_RUN=$launcher_run "${launcher[@]}" "$@"
}

# submit_training GPUS_PER_NODE NODES LOG COMMAND... takes the place of this shell, so it is a step's last line.
submit_training() {
  local gpus=$1 nodes=$2 log=$3 launcher backend launcher_run
  shift 3
  read_cmd
  [ -n "$backend" ] || [ "$nodes" -eq 1 ] ||
    die "${launcher[0]} cannot start a job on $nodes nodes. Use --cmd slurm, or --num-nodes 1."
  wait_for_jobs "$(dirname -- "$log")"
  case $backend:$nodes in
    local:1) exec "$@" ;;
    :1) CONFORMER_ASR_RUN='' exec "${launcher[@]}" --gpu "$gpus" "$log" "$@" ;;
  esac
  launcher=("${launcher[0]}" --resubmit 5 "${launcher[@]:1}")  # one in $cmd comes later, and wins
  exec "${launcher[@]}" --gpu "$gpus" --num-nodes "$nodes" "$log" "$@"
}

# Waits for the queue jobs that a killed run left running, with their logs in the folder $1.
wait_for_jobs() {
  local records=("$1"/*.job)
  [ ! -e "${records[0]}" ] || conformer-asr wait-for-jobs -- "$1"
}

# Sets $work to a new folder inside $1, where jobs leave their results. It goes when the step ends.
make_work_dir() {
  mkdir -p "$1"
  work=$(mktemp -d "$1/.jobs.XXXXXX")
  trap 'rm -rf "$work"' EXIT
}
