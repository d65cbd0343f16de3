"""The job launcher: Kaldi's calling convention, on this machine, Slurm or Grid Engine."""
