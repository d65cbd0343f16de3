model:
  dim: 16
  heads: 2
  ffn_dim: 32
  encoder_layers: 1
  decoder_layers: 1
  kernel_size: 15
  attention_decay: 0.0
  frontend_channels: 4
  dropout: 0.1
loss:
  ctc_weight: 0.7
  label_smoothing: 0.1
  intermediate_weight: 0.3
  pinyin_weight: 0.5
optimizer:
  learning_rate: 0.004
  momentum: 0.95
  weight_decay: 0.05
  warmup_fraction: 0.08
  decay_fraction: 0.7
  clip_norm: 5.0
spec_augment:
  frequency_masks: 2
  frequency_width: 20
  time_masks_per_second: 1.0
  time_width: 20
  time_warp: 0.0
  frequency_warp: 0.0
  equaliser: 0.0
epochs: 2
average_epochs: 3
batch_seconds: 30.0
max_utterance_seconds: 40.0
precision: auto
