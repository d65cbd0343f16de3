# For telephone speech. conf/fbank.yaml lists all keys.
sample_rate: 8000
num_bins: 40
