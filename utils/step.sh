# shellcheck shell=bash
# Every step sources this after its defaults. It parses the options and activates the environment.

recipe_root=$(CDPATH='' cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=utils/parse_options.sh
. "$recipe_root/utils/parse_options.sh"
# shellcheck source=path.sh
[ "${CONFORMER_ASR_ROOT:-}" = "$recipe_root" ] || . "$recipe_root/path.sh"

# Runs `$cmd ARGUMENTS...`, where $cmd may carry options, as in "slurm.pl --mem 4G".
submit() {
  local launcher
  read -r -a launcher <<<"${cmd:?}"
  if [ "${launcher[0]##*/}" = launch.sh ]; then
    "${launcher[@]}" "$@"
  else
    CONFORMER_ASR_RUN='' "${launcher[@]}" "$@"  # a queue's jobs cannot see run.sh's process
  fi
}

# Sets $work to a new folder inside $1, where jobs leave their results. It goes when the step ends.
make_work_dir() {
  mkdir -p "$1"
  work=$(mktemp -d "$1/.jobs.XXXXXX")
  trap 'rm -rf "$work"' EXIT
}
