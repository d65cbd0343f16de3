# For a hundred hours or more, on a GPU. docs/settings.md lists all keys.
model:
  dim: 256
  heads: 4
  ffn_dim: 1024
  encoder_layers: 12
  decoder_layers: 6
  kernel_size: 31
  frontend_channels: 64
loss:
  ctc_weight: 0.3
optimizer:
  learning_rate: 0.002
spec_augment:
  frequency_width: 27
  time_width: 40
epochs: 30
average_epochs: 5
batch_seconds: 400
