# Kaldi's features, with its other defaults and no dither.
type: fbank        # or mfcc
sample_rate: 16000 # audio is resampled to this
num_bins: 80       # mel filters
frame_length_ms: 25
frame_shift_ms: 10
low_freq: 20
high_freq: 0       # 0 or less counts down from half the sample rate
num_ceps: 13       # for mfcc
use_energy: true   # for mfcc: log energy in place of the first coefficient
deltas: 0          # 1 appends deltas, and 2 their deltas too
compress: false    # true stores a byte for each value, as Kaldi's --compress does
