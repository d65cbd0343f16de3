# shellcheck shell=bash
# How job arrays are launched. launch.sh runs them on this machine, as many at once as it has cores.
# Any launcher with Kaldi's convention works in its place, such as your site's "slurm.pl --mem 4G".
export train_cmd=launch.sh   # features
export decode_cmd=launch.sh  # tuning and decoding
