# shellcheck shell=bash
# Source this after a script's defaults. Each `name=default` line above that point becomes an option, `--name value`,
# and the script's opening comment becomes its --help. Values are only ever assigned, never evaluated.
# An option whose comment begins with "flag:" may stand without a value, for true, as those of Kaldi's tools do.

die() {
  echo "Error: $*" >&2
  exit 1
}

# assign NAME VALUE. Not with printf -v, which in bash 3.2 cannot assign an empty value.
assign() {
  [[ $2 != *$'\n'* ]] || die "An option's value cannot hold a line break."
  IFS= read -r "${1?}" <<<"$2"
}

declarations() {
  sed -nE '/parse_options\.sh|step\.sh/q; /^[a-z0-9_]+=/p' "$0"
}

usage() {
  sed -nE '1d; /^#/!q; s/^# ?//p' "$0"
  declarations | awk '
    NR == 1 { print "\nOptions:" }
    {
      name = value = help = $0
      sub(/=.*/, "", name); gsub(/_/, "-", name)
      sub(/^[^=]*=/, "", value); sub(/ *#.*/, "", value); gsub(/\047/, "", value)
      sub(/^[^#]*#? ?/, "", help)
      if (sub(/^flag: /, "", help)) value = ""
      printf "  --%-14s %s%s\n", name, help, (value == "" ? "" : " [" value "]")
    }'
}

# expect_arguments COUNT LEAST [MOST]
expect_arguments() {
  if [ "$1" -lt "$2" ] || [ "$1" -gt "${3:-$2}" ]; then
    usage >&2
    die "Wrong number of arguments: $1. Options come first, as --name value."
  fi
}

option_names=" $(declarations | sed 's/=.*//' | tr '\n' ' ')"
flag_names=" $(declarations | sed -n 's/=false *# flag:.*//p' | tr '\n' ' ')"
while [ $# -gt 0 ]; do
  case $1 in
    -h | --help) usage; exit ;;
    --) shift; break ;;
    --*=*) die "Write '${1%%=*} ${1#*=}', with a space in place of '='." ;;
    --*) ;;
    *) break ;;
  esac
  option_name=${1#--}
  option_name=${option_name//-/_}
  [[ $option_name =~ ^[a-z0-9_]+$ && $option_names == *" $option_name "* ]] || die "Unknown option $1. See $0 --help."
  if [[ $flag_names == *" $option_name "* && ${2:-} != true && ${2:-} != false ]]; then
    set -- "$1" true "${@:2}"
  fi
  [[ $# -gt 1 && $2 != --* ]] || die "$1 needs a value."
  case ${!option_name}:$2 in
    true:true | true:false | false:true | false:false) ;;
    true:* | false:*) die "$1 takes true or false, not '$2'." ;;
  esac
  case $option_name in
    nj) [[ $2 =~ ^[1-9][0-9]*$ ]] || die "$1 takes a positive whole number, not '$2'." ;;
    stage | stop_stage) [[ $2 =~ ^[0-9]+$ ]] || die "$1 takes a stage's number, not '$2'." ;;
  esac
  assign "$option_name" "$2"
  shift 2
done
