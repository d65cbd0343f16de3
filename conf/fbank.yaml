# Kaldi's filterbank features with its other defaults, and no dither. Audio is resampled to this rate.
sample_rate: 16000
num_bins: 80
frame_length_ms: 25
frame_shift_ms: 10
