# For some hours to tens of hours of speech. docs/settings.md lists all keys.
model:
  dim: 144
  heads: 4
  ffn_dim: 576
  encoder_layers: 6
  decoder_layers: 2
  kernel_size: 15
  frontend_channels: 32
epochs: 20
average_epochs: 3
batch_seconds: 60
