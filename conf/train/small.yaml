# For some hours to tens of hours of speech. docs/settings.md lists all keys.
model:
  dim: 144
  heads: 4
  ffn_dim: 384
  encoder_layers: 6
  decoder_layers: 1
  kernel_size: 15
  attention_decay: 1.0
  frontend_channels: 16
optimizer:
  learning_rate: 0.006
  momentum: 0.85
  weight_decay: 0.1
spec_augment:
  frequency_width: 10
  time_width: 10
  time_warp: 0.2
  frequency_warp: 2.5
  equaliser: 0.7
epochs: 20
average_epochs: 3
batch_seconds: 60
