# shellcheck shell=bash
# Where jobs run: local, slurm or sge, each perhaps with options, as in "slurm --mem 4G --time 2:00:00".
# Partitions, accounts and queues are set in conf/site/. Any launcher with Kaldi's convention works too, such as
# your site's "slurm.pl --mem 4G". See docs/cluster.md.
export train_cmd=local   # features
export cuda_cmd=local    # training; on a cluster, say, "slurm --num-threads 8 --mem 32G --time 24:00:00"
export decode_cmd=local  # tuning and decoding
